"""The generator of the synthetic sample: `python -m vqakit.samples FOLDER`."""
