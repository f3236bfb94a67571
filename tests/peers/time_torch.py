"""Trains one network on the benchmark's table with PyTorch, and prints its time and accuracy."""

import json
import sys
import time

import numpy as np
import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
(name, epochs), training_count = sys.argv[1].split(":"), int(sys.argv[2])
table = torch.from_numpy(np.loadtxt("table.csv", delimiter=",", dtype=np.float32))
labels, x = table[:, 0].long(), table[:, None, 1:]
band_count, class_count = x.shape[2], int(labels.max()) + 1


class Attention(nn.Sequential):
    def forward(self, x):
        return x * super().forward(x)


def stack_blocks(filters, create_block):
    return [
        layer for a, b in zip((1, *filters), filters, strict=False) for layer in create_block(a, b)
    ]


def create_conv(inputs, filters):
    return nn.Conv1d(inputs, filters, 3, padding=1)


def build_layers():
    if name == "bpnn":
        return [nn.Flatten(), nn.Linear(band_count, 64), nn.Sigmoid(), nn.Linear(64, class_count)]
    if name == "cnn-atm":
        gate = (
            nn.Linear(band_count, band_count // 8),
            nn.ReLU(),
            nn.Linear(band_count // 8, band_count),
            nn.Sigmoid(),
        )
        body = stack_blocks(
            (16, 64, 128), lambda a, b: (create_conv(a, b), nn.ELU(), nn.MaxPool1d(2, 1))
        )
        return [
            Attention(*gate),
            *body,
            nn.Flatten(),
            nn.Linear(128 * (band_count - 3), class_count),
        ]
    if name == "basic1dcnn":
        body = stack_blocks(
            (16, 32, 64), lambda a, b: (create_conv(a, b), nn.ReLU(), nn.MaxPool1d(2))
        )
        head = nn.Linear(64 * (band_count // 8), 128), nn.ReLU(), nn.Dropout(0.1)
        return [*body, nn.Flatten(), *head, nn.Linear(128, class_count)]
    body = stack_blocks(
        (32, 64, 128),
        lambda a, b: (
            create_conv(a, b),
            nn.ReLU(),
            create_conv(b, b),
            nn.ReLU(),
            nn.MaxPool1d(2),
            nn.Dropout(0.1),
        ),
    )
    head = nn.Linear(128 * (band_count // 8), 256), nn.ReLU(), nn.Linear(256, class_count)
    return [*body, nn.Flatten(), *head]


def train_and_predict(epochs, training_count):
    model = nn.Sequential(*build_layers())
    learning_rate = 2e-2 if name == "bpnn" else 1e-3
    optimiser = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0.008)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimiser, epochs * -(-training_count // 32)
    )
    for _ in range(epochs):
        for batch in torch.randperm(training_count).split(32):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        return torch.cat([model.eval()(rows).argmax(1) for rows in x[int(sys.argv[2]) :].split(32)])


train_and_predict(1, 64)
durations_s = []
while len(durations_s) < 25 and sum(durations_s) < 1.5:
    start_time = time.perf_counter()
    predictions = train_and_predict(int(epochs), training_count)
    durations_s.append(time.perf_counter() - start_time)
print(
    json.dumps(
        {
            "seconds": min(durations_s),
            "accuracy": (predictions == labels[training_count:]).double().mean().item(),
        }
    )
)
