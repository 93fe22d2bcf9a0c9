"""Write small Caffe files byte by byte, without the schema under test."""

import numpy as np

from vqakit.nn import load_caffe


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    if isinstance(payload, int):
        return varint(number << 3) + varint(payload)
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def blob(values, *, legacy=False, double=False):
    values = np.asarray(values, dtype="<f8" if double else "<f4")
    if legacy:
        sizes = (1,) * (4 - values.ndim) + values.shape
        shape = b"".join(field(number, size) for number, size in enumerate(sizes, 1))
    else:
        shape = field(7, field(1, b"".join(map(varint, values.shape))))
    return shape + field(8 if double else 5, values.tobytes())


def caffemodel(weights, *, v1=False):
    """`weights` maps a layer's name to its blobs, each an array or already encoded."""
    layer_field, name_field, blob_field = (2, 4, 6) if v1 else (100, 1, 7)
    layers = []
    for name, blobs in weights.items():
        encoded = [values if isinstance(values, bytes) else blob(values, legacy=v1) for values in blobs]
        body = field(name_field, name.encode()) + b"".join(field(blob_field, values) for values in encoded)
        layers.append(field(layer_field, body))
    return b"".join(layers)


def source(name, *shape):
    sizes = " ".join(f"dim: {size}" for size in shape)
    return f'layer {{ name: "{name}" type: "Input" top: "{name}" input_param {{ shape {{ {sizes} }} }} }}\n'


def layer(name, kind, bottoms, tops, options=""):
    blobs = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(blobs)} {options} }}\n'


def load(folder, prototxt, weights=None):
    """Import a net from its text and its weights, which may be bytes or what `caffemodel` takes."""
    (folder / "net.prototxt").write_bytes(prototxt if isinstance(prototxt, bytes) else prototxt.encode())
    if weights is None:
        return load_caffe(folder / "net.prototxt")
    (folder / "net.caffemodel").write_bytes(weights if isinstance(weights, bytes) else caffemodel(weights))
    return load_caffe(folder / "net.prototxt", folder / "net.caffemodel")


def every_layer_net():
    """Give the prototxt and weights of a net with every supported type, for inputs shaped (N, 2, 6, 6)."""
    prototxt = "".join(
        [
            source("data", 1, 2, 6, 6),
            layer("conv", "Convolution", "data", "conv", "convolution_param { num_output: 3 kernel_size: 3 pad: 1 }"),
            layer("bn", "BatchNorm", "conv", "conv", "batch_norm_param { eps: 0.01 }"),
            layer("scale", "Scale", "conv", "conv", "scale_param { bias_term: true }"),
            layer("relu", "ReLU", "conv", "conv", "relu_param { negative_slope: 0.1 }"),
            layer("split", "Split", "conv", "left right"),
            layer("prelu", "PReLU", "left", "bent"),
            layer("bias", "Bias", "right", "moved", "bias_param { axis: -3 }"),
            layer("sum", "Eltwise", "bent moved", "sum", "eltwise_param { coeff: 1 coeff: -2 }"),
            layer("both", "Concat", "sum data", "both"),
            layer("pool", "Pooling", "both", "pool", "pooling_param { pool: MAX kernel_size: 3 stride: 2 }"),
            layer("fc", "InnerProduct", "pool", "fc", "inner_product_param { num_output: 4 }"),
            layer("drop", "Dropout", "fc", "fc", "dropout_param { dropout_ratio: 0.5 }"),
            layer("prob", "Softmax", "fc", "prob"),
        ]
    )
    shapes = {"conv": [(3, 2, 3, 3), 3], "scale": [3, 3], "prelu": [3], "bias": [3], "fc": [(4, 45), 4]}
    rng = np.random.default_rng(0)
    weights = {name: [np.float32(rng.normal(0, 0.3, size)) for size in sizes] for name, sizes in shapes.items()}
    return prototxt, weights | {"bn": [np.float32([1, -2, 3]), np.float32([4, 5, 6]), np.float32([4])]}
