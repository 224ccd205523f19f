"""Free language for the think/act policy: reading an order into steps, and taking them."""
