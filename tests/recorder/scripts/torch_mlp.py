"""A PyTorch/XLA training loop that keeps each step's predictions."""

import torch
import torch_xla

device = torch_xla.device()
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.Tanh(), torch.nn.Linear(512, 16))
model.to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
history = []


def train_step(batch):
    predictions = model(batch)
    predictions.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    history.append(predictions.detach())
    torch_xla.sync()


for _ in range(5):
    train_step(torch.ones(64, 256).to(device))
