"""`simgym sim-robot`: a simulated G1 to rehearse on, and the plots of a deployment's log."""
