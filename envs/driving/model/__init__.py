"""Roads, road users, traffic rules and the car's dynamics."""
