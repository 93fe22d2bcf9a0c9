"""vqakit: how good is a Visual Question Answering model, where does it fail, and why?

    data = vk.load_sample()
    run = vk.validate(vk.load_model("sample"), data)
    vk.plots.batches(run)
    vk.browse(run)

Each name is imported on first use, so scoring and browsing predictions never pays for torch. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
