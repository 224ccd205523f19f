"""A live view in the browser, through viser."""
