"""A pretrained vision-language model as the slow part of a policy."""
