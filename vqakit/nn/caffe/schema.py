"""The parts of Caffe's protobuf schema that the importer understands.

A field is `[repeated] type name [=default]`. Text names its fields, so only the stored messages need Caffe's field
numbers, written `number:` in front; the others are numbered in order.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_ENUMS = {
    "Phase": "TRAIN TEST",
    "Engine": "DEFAULT CAFFE CUDNN",
    "VarianceNorm": "FAN_IN FAN_OUT AVERAGE",
    "ShareMode": "STRICT PERMISSIVE",
    "Pool": "MAX AVE STOCHASTIC",
    "RoundMode": "CEIL FLOOR",
    "Operation": "PROD SUM MAX",
    "V1Type": """NONE ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN HDF5_DATA HDF5_OUTPUT IM2COL
        IMAGE_DATA INFOGAIN_LOSS INNER_PRODUCT LRN MULTINOMIAL_LOGISTIC_LOSS POOLING RELU SIGMOID SOFTMAX SOFTMAX_LOSS
        SPLIT TANH WINDOW_DATA ELTWISE POWER SIGMOID_CROSS_ENTROPY_LOSS HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD
        DUMMY_DATA SLICE MVN ABSVAL SILENCE CONTRASTIVE_LOSS EXP DECONVOLUTION""",
}

_ANY_LAYER = """string name; repeated string bottom; repeated string top; repeated Rule include; repeated Rule exclude;
    repeated float loss_weight; Concat concat_param; Convolution convolution_param; Dropout dropout_param;
    Eltwise eltwise_param; InnerProduct inner_product_param; Pooling pooling_param; ReLU relu_param;
    Softmax softmax_param"""
_WINDOW = "uint32 kernel_h; uint32 kernel_w; uint32 stride_h; uint32 stride_w; uint32 pad_h; uint32 pad_w"
_WEIGHTED = "uint32 num_output; bool bias_term =true; Filler weight_filler; Filler bias_filler; int32 axis =1"

_MESSAGES = {
    "Net": """string name; repeated string input; repeated int32 input_dim; repeated Shape input_shape; State state;
        bool force_backward; bool debug_info; repeated Layer layer; repeated V1Layer layers""",
    "Layer": f"""{_ANY_LAYER}; string type; Phase phase =TEST; repeated Param param; repeated bool propagate_down;
        BatchNorm batch_norm_param; Bias bias_param; Input input_param; PReLU prelu_param; Scale scale_param""",
    "V1Layer": f"""{_ANY_LAYER}; V1Type type; repeated string param; repeated ShareMode blob_share_mode;
        repeated float blobs_lr; repeated float weight_decay""",
    "State": "Phase phase =TEST; int32 level; repeated string stage",
    "Rule": "Phase phase =TEST; int32 min_level; int32 max_level; repeated string stage; repeated string not_stage",
    "Param": "string name; ShareMode share_mode; float lr_mult; float decay_mult",
    "Filler": """string type =constant; float value; float min; float max; float mean; float std; int32 sparse;
        VarianceNorm variance_norm""",
    "BatchNorm": "bool use_global_stats =true; float moving_average_fraction; float eps =1e-5",
    "Bias": "int32 axis =1; int32 num_axes =1; Filler filler",
    "Concat": "int32 axis =1; uint32 concat_dim",
    "Convolution": f"""{_WEIGHTED}; {_WINDOW}; repeated uint32 kernel_size; repeated uint32 stride; repeated uint32 pad;
        repeated uint32 dilation; uint32 group =1; Engine engine; bool force_nd_im2col""",
    "Dropout": "float dropout_ratio",
    "Eltwise": "Operation operation =SUM; repeated float coeff; bool stable_prod_grad",
    "InnerProduct": f"{_WEIGHTED}; bool transpose",
    "Input": "repeated Shape shape",
    "Pooling": f"""Pool pool; {_WINDOW}; uint32 kernel_size; uint32 stride; uint32 pad; bool global_pooling;
        RoundMode round_mode; Engine engine""",
    "PReLU": "Filler filler; bool channel_shared",
    "ReLU": "float negative_slope; Engine engine",
    "Scale": "int32 axis =1; int32 num_axes =1; Filler filler; bool bias_term; Filler bias_filler",
    "Softmax": "int32 axis =1; Engine engine",
    "Shape": "1: packed int64 dim",
    # Structure comes from the prototxt, so of a caffemodel only names and blobs are read.
    "StoredNet": "2: repeated StoredV1Layer layers; 100: repeated StoredLayer layer",
    "StoredLayer": "1: bytes name; 7: repeated Blob blobs",
    "StoredV1Layer": "4: bytes name; 6: repeated Blob blobs",
    "Blob": """1: int32 num; 2: int32 channels; 3: int32 height; 4: int32 width; 5: packed float data; 7: Shape shape;
        8: packed double double_data""",
    # A packed array is its values' bytes, which NumPy takes without making a Python float of each.
    "BlobBytes": "5: bytes data; 8: bytes double_data",
}


def _add_field(message: Any, declaration: str) -> None:
    declaration, _, default = declaration.partition("=")
    number, _, declaration = declaration.rpartition(":")
    *repetition, kind, name = declaration.split()
    field = message.field.add(name=name, number=int(number or len(message.field) + 1))
    field.label = field.LABEL_REPEATED if repetition else field.LABEL_OPTIONAL
    if repetition == ["packed"]:
        field.options.packed = True
    if default:
        field.default_value = default.strip()
    if kind in _ENUMS:
        field.type, field.type_name = field.TYPE_ENUM, f".{kind}.Value"
    elif kind in _MESSAGES:
        field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
    else:
        field.type = getattr(field, f"TYPE_{kind.upper()}")


def _message_classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", syntax="proto2")
    for name, values in _ENUMS.items():
        # Each in a message of its own, because two enums of one scope cannot both have a MAX.
        enum = file.message_type.add(name=name).enum_type.add(name="Value")
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for declaration in fields.split(";"):
            _add_field(message, declaration)
    # A private pool cannot clash with another library's copy of the schema.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Net, StoredNet, BlobBytes = _message_classes("Net", "StoredNet", "BlobBytes")


def enum_name(message: Any, field: str) -> str:
    return message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name
