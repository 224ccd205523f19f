"""Loading many motions: finding, caching and measuring them."""
