"""Finding a capture's hips, knees, ankles, shoulders, elbows and wrists."""
