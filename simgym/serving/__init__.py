"""`simgym serve`: a policy behind a websocket that speaks openpi's protocol."""
