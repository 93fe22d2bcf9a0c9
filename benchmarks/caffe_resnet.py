"""An imported and folded ResNet-101 against the same net and weights written in plain torch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.figures import Figure, median_seconds
from vqakit.nn import fold_batch_norm, load_caffe
from vqakit.nn.caffe.schema import StoredNet

BLOCKS = {64: 3, 128: 4, 256: 23, 512: 3}


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, *, relu: bool = True) -> nn.Sequential:
    conv, norm = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    # Weights that keep activations near 1, where neither net meets slow subnormal numbers.
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    nn.init.uniform_(norm.weight, 0.5, 1)
    nn.init.uniform_(norm.bias, -0.1, 0.1)
    norm.running_mean.uniform_(-0.1, 0.1)
    norm.running_var.uniform_(0.5, 1.5)
    return nn.Sequential(conv, norm, *[nn.ReLU(inplace=True)] * relu)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_norm(inputs, width, 1, stride), conv_norm(width, width, 3), conv_norm(width, 4 * width, 1, relu=False)
        )
        self.shortcut = nn.Sequential() if inputs == 4 * width else conv_norm(inputs, 4 * width, 1, stride, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def plain_resnet() -> nn.Sequential:
    layers, channels = [conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, ceil_mode=True)], 64
    for width, count in BLOCKS.items():
        for number in range(count):
            layers.append(Bottleneck(channels, width, 2 if number == 0 and width > 64 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AvgPool2d(7), nn.Flatten(), nn.Linear(channels, 1000)).eval()


class CaffeWriter:
    """Write the plain net's modules as a prototxt and a caffemodel."""

    def __init__(self) -> None:
        self.lines = ['input: "data" input_shape { dim: [1, 3, 224, 224] }']
        self.stored = StoredNet()

    def layer(self, kind: str, bottoms: list[str], options: str = "", *blobs: Tensor) -> str:
        name = f"{kind}{len(self.lines)}"
        top = bottoms[0] if kind in ("BatchNorm", "Scale", "ReLU") else name
        self.lines.append(f'layer {{ name: "{name}" type: "{kind}" bottom: {bottoms} top: "{top}" {options} }}')
        stored = self.stored.layer.add(name=name.encode())
        for values in blobs:
            stored.blobs.add(shape={"dim": list(values.shape)}, data=values.flatten().tolist())
        return top

    def add(self, module: nn.Module, blob: str) -> str:
        match module:
            case nn.Sequential():
                for part in module:
                    blob = self.add(part, blob)
            case Bottleneck():
                total = self.layer("Eltwise", [self.add(module.branch, blob), self.add(module.shortcut, blob)])
                blob = self.layer("ReLU", [total])
            case nn.Conv2d():
                window = f"kernel_size: {module.kernel_size[0]} stride: {module.stride[0]} pad: {module.padding[0]}"
                options = f"convolution_param {{ num_output: {module.out_channels} {window} bias_term: false }}"
                blob = self.layer("Convolution", [blob], options, module.weight)
            case nn.BatchNorm2d():
                self.layer("BatchNorm", [blob], "", module.running_mean, module.running_var, torch.ones(1))
                self.layer("Scale", [blob], "scale_param { bias_term: true }", module.weight, module.bias)
            case nn.ReLU():
                self.layer("ReLU", [blob])
            case nn.MaxPool2d():
                blob = self.layer("Pooling", [blob], "pooling_param { pool: MAX kernel_size: 3 stride: 2 }")
            case nn.AvgPool2d():
                blob = self.layer("Pooling", [blob], "pooling_param { pool: AVE kernel_size: 7 }")
            case nn.Linear():
                options = f"inner_product_param {{ num_output: {module.out_features} }}"
                blob = self.layer("InnerProduct", [blob], options, module.weight, module.bias)
        return blob


def measure(scratch: Path) -> Iterator[Figure]:
    torch.manual_seed(0)
    plain, writer = plain_resnet(), CaffeWriter()
    logits = writer.add(plain, "data")
    prototxt, caffemodel = scratch / "resnet.prototxt", scratch / "resnet.caffemodel"
    prototxt.write_text("\n".join(writer.lines))
    caffemodel.write_bytes(writer.stored.SerializeToString())
    (seconds,) = median_seconds(lambda: load_caffe(prototxt, caffemodel))
    yield Figure("Importing ResNet-101", seconds, "s", detail=f"{caffemodel.stat().st_size / 1e6:.0f} MB of weights")

    folded = fold_batch_norm(load_caffe(prototxt, caffemodel))
    for rows, repeats in ((1, 15), (8, 5)):
        x = torch.randn(rows, 3, 224, 224)
        with torch.inference_mode():
            expected = plain(x)
            torch.testing.assert_close(folded(x)[logits], expected, rtol=0, atol=1e-4 * expected.abs().max().item())
            ours, baseline = median_seconds(partial(folded, x), partial(plain, x), repeats=repeats)
        yield Figure(
            f"Imported and folded ResNet-101, batch of {rows}",
            ours / baseline,
            "x the time of plain torch",
            at_most=1.1,
            detail=f"{ours:.3f} s against {baseline:.3f} s",
        )
