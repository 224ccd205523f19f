"""Think/act with a pretrained vision-language model as the part that reads and reasons."""
