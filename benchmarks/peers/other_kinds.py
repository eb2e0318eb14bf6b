"""Models of other kinds than the six workloads. ../other_kinds.hpp has their twins."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv_norm(c_in: int, c_out: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(c_in, c_out, size, stride, size // 2, groups=groups, bias=False),
                         nn.BatchNorm2d(c_out))


class InvertedResidual(nn.Module):
    def __init__(self, c_in: int, c_out: int, stride: int) -> None:
        super().__init__()
        wide = 6 * c_in
        self.expand, self.depthwise = conv_norm(c_in, wide, 1), conv_norm(wide, wide, 3, stride, wide)
        self.project = conv_norm(wide, c_out, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.project(F.relu6(self.depthwise(F.relu6(self.expand(x)))))
        return x + y if x.shape == y.shape else y


class MobileNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_norm(3, 16, 3, 2)
        sizes = [(16, 24, 2), (24, 24, 1), (24, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)]
        self.blocks = nn.Sequential(*(InvertedResidual(*size) for size in sizes))
        self.last, self.head = conv_norm(64, 256, 1), nn.Linear(256, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(F.relu6(self.last(self.blocks(F.relu6(self.stem(x))))).mean((2, 3)))


def double_conv(c_in: int, c_out: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(c_in, c_out, 3, padding=1), nn.GroupNorm(8, c_out), nn.SiLU(),
                         nn.Conv2d(c_out, c_out, 3, padding=1), nn.GroupNorm(8, c_out), nn.SiLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down1, self.down2, self.middle = double_conv(3, 32), double_conv(32, 64), double_conv(64, 128)
        self.up2, self.up1, self.head = double_conv(192, 64), double_conv(96, 32), nn.Conv2d(32, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        first = self.down1(x)
        second = self.down2(F.avg_pool2d(first, 2))
        x = self.middle(F.avg_pool2d(second, 2))
        x = self.up2(torch.cat([F.interpolate(x, scale_factor=2), second], 1))
        return self.head(self.up1(torch.cat([F.interpolate(x, scale_factor=2), first], 1)))


class GatedDilation(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.conv, self.mix = nn.Conv1d(64, 128, 3, padding=dilation, dilation=dilation), nn.Conv1d(64, 64, 1)

    def forward(self, x: Tensor) -> Tensor:
        values, gates = self.conv(x).chunk(2, 1)
        return x + self.mix(torch.tanh(values) * torch.sigmoid(gates))


class WaveNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.head = nn.Conv1d(1, 64, 1), nn.Conv1d(64, 1, 1)
        self.blocks = nn.Sequential(*(GatedDilation(2**level) for level in range(8)))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(F.relu(self.blocks(self.stem(x))))


class WordLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(10_000, 256)
        self.lstm = nn.LSTM(256, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, 10_000)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(x))[0])


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(250_000, 32)
        self.fc1, self.fc2, self.fc3 = nn.Linear(512, 256), nn.Linear(256, 128), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc3(F.relu(self.fc2(F.relu(self.fc1(self.embed(x).flatten(1))))))
