"""A reader for each format of recording or map, and what they share."""
