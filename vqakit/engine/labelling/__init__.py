"""`vk.label`: a model gives rows a label each, and people correct the shares."""
