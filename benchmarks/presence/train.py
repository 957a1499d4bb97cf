# /// script
# dependencies = ["numpy==2.4.6", "onnx==1.24.0", "torch==2.13.0"]
# ///
"""Trains the network of workers/recorded/presence.py on what examples.py made."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

WIDTH, DILATIONS = 48, (1, 2, 4, 8, 16, 32, 1, 3)
BATCH, FRAMES = 16, 600


class Network(nn.Module):
    """Sees 680 ms each way."""

    def __init__(self, cues: int) -> None:
        super().__init__()
        self.first, self.last = nn.Conv1d(cues, WIDTH, 3, padding=1), nn.Conv1d(WIDTH, 1, 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(WIDTH, WIDTH, 3, padding=step, dilation=step), nn.BatchNorm1d(WIDTH), nn.ReLU()
            )
            for step in DILATIONS
        )

    def forward(self, cues: Tensor) -> Tensor:
        state = self.first(cues).relu()
        for layer in self.layers:
            state = state + layer(state)
        return self.last(state)


def loss_of(network: Network, examples: np.ndarray) -> Tensor:
    cues, truth = torch.from_numpy(examples).float().split([examples.shape[1] - 1, 1], dim=1)
    return nn.functional.binary_cross_entropy_with_logits(network(cues), truth)


def train(examples: np.ndarray, steps: int) -> Network:
    rng, kept_back, examples = np.random.default_rng(0), examples[:200], examples[200:]
    torch.manual_seed(0)
    network = Network(examples.shape[1] - 1)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps, pct_start=0.1)
    for step in range(1, steps + 1):
        start = rng.integers(examples.shape[2] - FRAMES + 1)
        optimiser.zero_grad()
        loss = loss_of(
            network.train(), examples[rng.integers(len(examples), size=BATCH), :, start : start + FRAMES]
        )
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % (steps // 10) == 0:
            with torch.no_grad():
                print(f"step {step}: loss {loss_of(network.eval(), kept_back):.4f}", flush=True)
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--output", type=Path, default=Path("workers/recorded/presence.onnx"))
    given = parser.parse_args()
    examples = np.concatenate([np.load(path) for path in given.examples])
    torch.onnx.export(
        nn.Sequential(train(examples, given.steps), nn.Sigmoid()).eval(),
        (torch.zeros(1, examples.shape[1] - 1, FRAMES),),
        given.output,
        input_names=["cues"],
        dynamic_axes={"cues": {2: "frames"}},
        dynamo=False,
    )
