"""Maps drawn at random, in the form that the readers of recorded scenes give."""
