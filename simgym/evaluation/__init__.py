"""Playing a policy's episodes, and turning them into scores and videos."""
