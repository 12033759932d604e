"""3 × 3 convolution by Winograd's minimal filtering (Lavin and Gray 2016), which oneDNN lacks on x86.

A tile of m × m outputs takes (m + 2)² products in place of 9 m², and each step is a matrix product.
"""

from functools import cache
from typing import Any

import torch
from torch.nn import functional

POINTS = (0, 1, -1, 2, -0.5, 0.5)  # where the polynomials are evaluated, besides infinity. More would round badly
TILES = range(2, len(POINTS))
CHUNK = 2**18  # input values transformed at a time, so that they stay in the cache
WEIGHT_COST = 0.5  # of transforming the weights: as many more tiles an image, in a batch of about 30


def convolve(maps: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """As `conv2d(maps, weight, padding=1)`. The tile does not depend on the batch, so neither does the rounding."""
    rows, columns = maps.shape[2:]
    tile = min(TILES, key=lambda m: (m + 2) ** 2 * (-(-rows // m) * -(-columns // m) + WEIGHT_COST))
    return _Winograd.apply(maps.permute(0, 2, 3, 1), weight.permute(0, 2, 3, 1), tile).permute(0, 3, 1, 2)


class _Winograd(torch.autograd.Function):
    """Channels come last. The backward pass is the mirrored convolution. It keeps the kernels, but no tiles."""

    @staticmethod
    def forward(context: Any, maps: torch.Tensor, weight: torch.Tensor, tile: int) -> torch.Tensor:
        back, of_weights, of_inputs = _transforms(tile)
        kernels = torch.bmm(of_weights.expand(len(weight), -1, -1), weight.flatten(1, 2)).transpose(0, 1)
        result = maps.new_empty(*maps.shape[:3], len(weight))
        for part in _chunks(maps, tile):
            _untile(back, torch.bmm(_tiled(of_inputs, maps[part], tile, 1), kernels.mT), result[part], tile)
        context.save_for_backward(maps, kernels)
        context.tile = tile
        return result

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (maps, kernels), tile = context.saved_tensors, context.tile
        back, of_weights, of_inputs = _transforms(tile)
        back, of_inputs = back.flip(0), of_inputs.flip(1)
        by_maps, by_kernels = maps.new_empty(maps.shape), kernels.new_empty(kernels.shape)
        for part in _chunks(maps, tile):
            tiles = _tiled(of_inputs, gradient[part], tile, 1)
            _untile(back, torch.bmm(tiles, kernels), by_maps[part], tile)
            by_kernels.baddbmm_(tiles.mT, _tiled(back.T, maps[part], tile, 0), beta=int(part.start > 0))
        by_weight = torch.bmm(of_weights.T.expand(kernels.shape[1], -1, -1), by_kernels.transpose(0, 1))
        return by_maps, by_weight.unflatten(1, (3, 3)), None


def _chunks(maps: torch.Tensor, tile: int) -> list[slice]:
    """Each has at least as many tiles as channels, or reading the kernels would outweigh the products."""
    _, rows, columns, channels = maps.shape
    step = max(1, max(CHUNK // channels, channels * tile**2) // (rows * columns))
    return [slice(start, start + step) for start in range(0, len(maps), step)]


def _tiled(transform: torch.Tensor, maps: torch.Tensor, tile: int, margin: int) -> torch.Tensor:
    """(images, rows, columns, channels) -> (products, tiles, channels)."""
    rows, columns, channels = maps.shape[1:]
    edges = margin, margin + -columns % tile, margin, margin + -rows % tile
    padded, side = functional.pad(maps, (0, 0, *edges)) if any(edges) else maps, tile + 2 * margin
    tiles = padded.unfold(1, side, tile).unfold(2, side, tile).permute(4, 5, 0, 1, 2, 3)
    return (transform @ tiles.reshape(side**2, -1)).view(len(transform), -1, channels)


def _untile(transform: torch.Tensor, products: torch.Tensor, result: torch.Tensor, tile: int) -> None:
    images, rows, columns, channels = result.shape
    tiles = (transform @ products.flatten(1)).view(tile, tile, images, -(-rows // tile), -1, channels)
    tiles = tiles.permute(2, 3, 0, 4, 1, 5)
    if rows % tile or columns % tile:
        result.copy_(tiles.flatten(3, 4).flatten(1, 2)[:, :rows, :columns])
    else:
        result.view(tiles.shape).copy_(tiles)


@cache
def _transforms(tile: int) -> list[torch.Tensor]:
    """For flattened squares: from products back to outputs, of weights, and of inputs (Toom-Cook)."""

    def powers(count: int) -> torch.Tensor:
        finite = [[point**power for power in range(count)] for point in POINTS[: tile + 1]]
        return torch.tensor([*finite, [0] * (count - 1) + [1]], dtype=torch.float64)

    sides = powers(tile).T, powers(3), powers(tile + 2).inverse().T
    return [torch.kron(side.contiguous(), side.contiguous()).float() for side in sides]
