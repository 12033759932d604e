"""A 3 × 3 convolution by Winograd's minimal filtering (Lavin and Gray 2016), which oneDNN lacks on x86.

A map is cut into square tiles of outputs. A tile of side m takes (m + 2)² *products* for each pair of channels, in
place of 9 m². The inputs and the weights are transformed, multiplied, and transformed back, each by a matrix product.
`convolution.py` decides where this is used.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.nn import functional

POINTS = (0, 1, -1, 2, -0.5, 0.5)  # where the polynomials are evaluated, besides infinity. More would round badly
TILE_SIDES = range(2, len(POINTS))
CHUNK = 2**18  # input values that are transformed at a time, so that they stay in the processor's cache
WEIGHT_COST = 0.5  # of transforming the weights, as so many more tiles an image, in a batch of about 30


class Transforms(NamedTuple):
    """These matrices act on flattened squares, for one side of tile."""

    to_outputs: torch.Tensor  # (side², products)
    of_weights: torch.Tensor  # (products, 9)
    of_inputs: torch.Tensor  # (products, (side + 2)²)


def convolve(maps: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Return `conv2d(maps, weight, padding=1)`. The tiles do not depend on the batch, so neither does the rounding."""
    rows, columns = maps.shape[2:]

    def cost(side: int) -> float:
        tiles = math.ceil(rows / side) * math.ceil(columns / side)
        return (side + 2) ** 2 * (tiles + WEIGHT_COST)

    side = min(TILE_SIDES, key=cost)
    result = _Winograd.apply(maps.permute(0, 2, 3, 1), weight.permute(0, 2, 3, 1), side)
    return result.permute(0, 3, 1, 2)


class _Winograd(torch.autograd.Function):
    """This convolves maps (images, rows, columns, inputs) with a weight (outputs, 3, 3, inputs).

    The backward pass is the mirrored convolution. It is given the transformed weights, but transforms the maps anew.
    """

    @staticmethod
    def forward(context: Any, maps: torch.Tensor, weight: torch.Tensor, side: int) -> torch.Tensor:
        to_outputs, of_weights, of_inputs = _transforms(side)
        outputs = len(weight)
        kernels = torch.bmm(of_weights.expand(outputs, -1, -1), weight.flatten(1, 2))
        kernels = kernels.transpose(0, 1)  # (products, outputs, inputs)
        result = maps.new_empty(*maps.shape[:3], outputs)
        for chunk in _chunks(maps, side):
            tiles = _to_tiles(of_inputs, maps[chunk], side, margin=1)  # (products, tiles, inputs)
            products = torch.bmm(tiles, kernels.mT)  # (products, tiles, outputs)
            _from_tiles(to_outputs, products, side, out=result[chunk])
        context.save_for_backward(maps, kernels)
        context.side = side
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        maps, kernels = context.saved_tensors
        side = context.side
        to_outputs, of_weights, of_inputs = _transforms(side)
        # Reversing a flattened square mirrors both of its axes.
        to_mirrored = to_outputs.flip(0)
        of_mirrored = of_inputs.flip(1)
        maps_gradient = maps.new_empty(maps.shape)
        kernels_gradient = kernels.new_empty(kernels.shape)
        for chunk in _chunks(maps, side):
            gradient_tiles = _to_tiles(of_mirrored, gradient[chunk], side, margin=1)  # (products, tiles, outputs)
            _from_tiles(to_mirrored, torch.bmm(gradient_tiles, kernels), side, out=maps_gradient[chunk])
            map_tiles = _to_tiles(to_mirrored.T, maps[chunk], side, margin=0)  # (products, tiles, inputs)
            # The first chunk overwrites the empty tensor, and the others add to it.
            kernels_gradient.baddbmm_(gradient_tiles.mT, map_tiles, beta=0 if chunk.start == 0 else 1)
        outputs = kernels.shape[1]
        weight_gradient = torch.bmm(of_weights.T.expand(outputs, -1, -1), kernels_gradient.transpose(0, 1))
        return maps_gradient, weight_gradient.unflatten(1, (3, 3)), None


def _chunks(maps: torch.Tensor, side: int) -> list[slice]:
    """Return the runs of images to transform at a time.

    Each has at least as many tiles as channels, or reading the kernels would outweigh the products.
    """
    images, rows, columns, channels = maps.shape
    pixels = max(CHUNK // channels, channels * side**2)
    step = max(1, pixels // (rows * columns))
    return [slice(start, start + step) for start in range(0, images, step)]


def _to_tiles(transform: torch.Tensor, maps: torch.Tensor, side: int, margin: int) -> torch.Tensor:
    """Cut maps (images, rows, columns, channels) into tiles with a margin, and return (products, tiles, channels)."""
    rows, columns, channels = maps.shape[1:]
    edges = (margin, margin + -columns % side, margin, margin + -rows % side)  # left, right, top, bottom
    padded = functional.pad(maps, (0, 0, *edges)) if any(edges) else maps
    window = side + 2 * margin
    tiles = padded.unfold(1, window, side).unfold(2, window, side)  # (images, down, across, channels, window, window)
    squares = tiles.permute(4, 5, 0, 1, 2, 3).reshape(window**2, -1)
    return (transform @ squares).view(len(transform), -1, channels)


def _from_tiles(transform: torch.Tensor, products: torch.Tensor, side: int, out: torch.Tensor) -> None:
    """Transform (products, tiles, channels) back, and lay the tiles into `out` (images, rows, columns, channels)."""
    images, rows, columns, channels = out.shape
    down, across = math.ceil(rows / side), math.ceil(columns / side)
    tiles = (transform @ products.flatten(1)).view(side, side, images, down, across, channels)
    tiles = tiles.permute(2, 3, 0, 4, 1, 5)  # (images, down, side, across, side, channels)
    if rows % side or columns % side:  # the last tiles overhang
        out.copy_(tiles.flatten(3, 4).flatten(1, 2)[:, :rows, :columns])
    else:
        out.view(tiles.shape).copy_(tiles)


@cache
def _transforms(side: int) -> Transforms:
    """Return the matrices of the Toom-Cook construction, which multiplies polynomials by their values at `POINTS`."""

    def evaluation(coefficients: int) -> torch.Tensor:
        """Return the matrix that takes a polynomial's coefficients to its values, with infinity as the last point."""
        finite = [[point**power for power in range(coefficients)] for point in POINTS[: side + 1]]
        infinity = torch.eye(coefficients)[-1].tolist()  # the value there is the highest coefficient
        return torch.tensor([*finite, infinity], dtype=torch.float64)

    def on_both_axes(matrix: torch.Tensor) -> torch.Tensor:
        return torch.kron(matrix.contiguous(), matrix.contiguous()).float()

    return Transforms(
        to_outputs=on_both_axes(evaluation(side).T),
        of_weights=on_both_axes(evaluation(3)),
        of_inputs=on_both_axes(evaluation(side + 2).inverse().T),
    )
