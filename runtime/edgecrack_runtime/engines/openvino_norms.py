"""GroupNorms in a form that OpenVINO runs without rearranging their tensors.

An exported GroupNorm reshapes its input into groups. OpenVINO keeps channels last, so it copies the
tensor into another order before each norm, and back after it: a quarter of RIFT-T's time. Sums over
each channel's rows need no copy, and the rest is then one scale and one shift.
"""

from typing import Any

import numpy as np

# As OpenVINO reads PyTorch's export, from the last node back.
_CHAIN = ("Reshape", "Add", "Multiply", "MVN", "Reshape")


def keep_channels_last(model: Any, ops: Any) -> None:
    """For a model of one static size that computes in FP32: a difference of squares needs that."""
    for last in model.get_ordered_ops():
        chain: list[Any] = []
        node = last
        while len(chain) < len(_CHAIN) and node.get_type_name() == _CHAIN[len(chain)]:
            chain.append(node)
            node = node.input_value(0).get_node()
        if len(chain) == len(_CHAIN) and _is_group_norm(chain):
            last.output(0).replace(_from_channel_sums(chain, ops).output(0))


def _is_group_norm(chain: list[Any]) -> bool:
    last, *_, first = chain
    shape = first.input_value(0).shape
    return bool(
        len(shape) == 4
        and last.output(0).shape == shape
        and len(groups := first.output(0).shape) == 3
        and shape[1] % groups[1] == 0
        and last.get_element_type().get_type_name() == "f32"
    )


def _from_channel_sums(chain: list[Any], ops: Any) -> Any:
    _, add, multiply, norm, first = chain
    x = first.input_value(0)
    (_, channels, _, width), groups = x.shape, first.output(0).shape[1]
    by_group, last = np.array([1, groups, channels // groups]), np.array([-1])

    def group_mean(values: Any) -> Any:
        return ops.reduce_mean(ops.reshape(values, np.array([1, groups, -1]), False), last, True)

    def for_channels(values: Any) -> Any:
        return ops.reshape(ops.broadcast(values, by_group), np.array([1, channels, 1, 1]), False)

    # Along the rows first: one long sum would round away a dull picture's variance.
    mean, length = group_mean(ops.reduce_mean(x, last, True)), ops.reduce_l2(x, last, True)
    square = ops.divide(group_mean(length * length), np.float32(width))
    variance = ops.add(ops.relu(square - mean * mean), np.float32(norm.get_attributes()["eps"]))
    scale = ops.divide(multiply.input_value(1), ops.sqrt(variance))
    shift = ops.subtract(add.input_value(1), mean * scale)
    return ops.multiply(x, for_channels(scale)) + for_channels(shift)
