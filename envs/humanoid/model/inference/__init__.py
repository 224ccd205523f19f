"""From a maker's model with no map, or with part of one, to a plain model and a whole map."""
