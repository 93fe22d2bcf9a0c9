"""Hub vision models as feature extractors."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from vqakit.errors import InputError, require_choice, require_positive
from vqakit.models.hub.source import Source, open_source

# Only these are accepted, because a tensor's shape does not say how its tokens map to places in the image.
CONVOLUTIONAL = ("convnext", "convnextv2", "regnet", "resnet")
WINDOWED = ("swin", "swinv2")
RESIZING = ("dinov2", "dinov2_with_registers", "dinov3_vit")
CLASS_TOKEN = ("deit", "vit")
TOWERS = {
    "clip": "CLIPVisionModel",
    "clip_vision_model": "CLIPVisionModel",
    "siglip": "SiglipVisionModel",
    "siglip_vision_model": "SiglipVisionModel",
}
SUPPORTED = sorted([*CONVOLUTIONAL, *WINDOWED, *RESIZING, *CLASS_TOKEN, *TOWERS])


class HubBackbone(nn.Module):
    """Map RGB images to float32 features on the CPU, shaped (images, height, width, channels) or (images, channels).

    Attributes:
        layer, size: as chosen, or the defaults.
        layers: every name that `layer` may take.
        place: the hub name, or the folder's absolute path.
        revision: the hub's commit hash; None for a folder.
    """

    def __init__(self, source: Source, layer: str | None, size: int | None) -> None:
        import transformers

        super().__init__()
        self.name, self.revision, self._kind = source.name, source.revision, source.model_type
        self.place = source.name if source.revision else str(source.folder)
        # DINOv3's own processor needs torchvision. ViT's reads the same settings, and does the same with them.
        preparer = transformers.ViTImageProcessorPil if self._kind == "dinov3_vit" else transformers.AutoImageProcessor
        self.processor = source.read_processor(preparer)
        # Classification checkpoints have no weights for ViT's pooler; their head reads the class token.
        options: dict[str, Any] = {"add_pooling_layer": False} if self._kind in CLASS_TOKEN else {}
        reader = getattr(transformers, TOWERS.get(self._kind, "AutoModel"))
        self.network: Any = source.read_network(reader, wanted="a whole vision model", dtype=torch.float32, **options)

        config = self.network.config
        depth = len(config.depths) if self._kind in CONVOLUTIONAL + WINDOWED else config.num_hidden_layers
        self.layers = ["last", "pooled", *(f"hidden.{index}" for index in range(depth + 1))]
        self.layer = "last" if layer is None else layer
        require_choice(f"The layer of {self.name}", self.layer, self.layers)
        self.size = _own_size(self.processor) if size is None else int(size)
        self._patch = None if self._kind in CONVOLUTIONAL else config.patch_size
        # Some models, such as SigLIP at 384 px with patches of 14, were trained with a margin that no patch covers.
        self._own_size = self.size == getattr(config, "image_size", None)
        if self._patch and self.size % self._patch and self.size != _own_size(self.processor):
            raise InputError(
                f"size must be a multiple of {self._patch}, the patch size of {self.name}; got {self.size}"
            )
        if self._kind.startswith("convnext") and self.size < (least := config.patch_size * 2 ** (depth - 1)):
            raise InputError(f"size must be at least {least} for {self.name}; got {self.size}")

    def __repr__(self) -> str:
        return f"<Backbone {self.name}, layer {self.layer} at {self.size} px>"

    @torch.no_grad()
    def forward(self, images: Sequence[Image.Image]) -> Tensor:
        return self.features(self.pixels(images)).cpu().float().contiguous()

    def pixels(self, images: Sequence[Image.Image]) -> Tensor:
        # Squashed, not cropped, since a question may be about the edge of the picture.
        squares = [image.resize((self.size, self.size), self.processor.resample) for image in images]
        return self.processor(squares, do_resize=False, do_center_crop=False, return_tensors="pt")["pixel_values"]

    def features(self, pixels: Tensor) -> Tensor:
        fixed_positions = self._kind not in CONVOLUTIONAL + RESIZING and not self._own_size
        output = self.network(
            pixel_values=pixels.to(self.network.device, self.network.dtype),
            output_hidden_states=self.layer.startswith("hidden."),
            **({"interpolate_pos_encoding": True} if fixed_positions else {}),
        )
        return self._select(output)

    def _select(self, output: Any) -> Tensor:
        if self.layer == "pooled":
            return output.last_hidden_state[:, 0] if self._kind in CLASS_TOKEN else output.pooler_output.flatten(1)
        if self.layer == "last":
            states = output.last_hidden_state
        else:
            states = output.hidden_states[int(self.layer.removeprefix("hidden."))]
        if self._patch is None:
            return states.permute(0, 2, 3, 1)
        # Class, distillation and register tokens come first. Windowed models have none, and merge their patches.
        side = isqrt(states.shape[1]) if self._kind in WINDOWED else self.size // self._patch
        return states[:, -side * side :].unflatten(1, (side, side))


def load_hub_backbone(
    name_or_folder: str, *, layer: str | None = None, size: int | None = None, device: torch.device
) -> HubBackbone:
    """Load a vision model as a callable from a list of RGB images to their features, channels last.

    Args:
        layer: "last" (the default) for the last convolutional map or patch grid, "pooled" for one vector per image,
            or "hidden.N" for the grid after N stages or blocks.
        size: the side in pixels to which images are squashed; by default the model's own.
    """
    if size is not None:
        require_positive("size", size)
    source = open_source(name_or_folder)
    if source.model_type not in SUPPORTED:
        raise InputError(
            f"{source.name} is a {source.model_type!r} model; a hub backbone must be one of {', '.join(SUPPORTED)}. "
            "For any other, pass vk.extract a torch module."
        )
    return HubBackbone(source, layer, size).to(device).eval()


def _own_size(processor: Any) -> int:
    sizes = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    return sizes.get("height") or sizes["shortest_edge"]
