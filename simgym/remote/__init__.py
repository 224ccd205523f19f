"""Policies in another process, over openpi's websocket and msgpack protocol."""
