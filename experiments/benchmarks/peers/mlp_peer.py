"""MLPs on Fashion-MNIST. Each prints its test accuracy, and imports only its own library.

mlp_peer.py sklearn|torch ARRAYS EPOCHS
"""

import math
import sys

import numpy as np

BATCH_SIZE = 256
TRAINING_ROWS = 54_000
MAX_Z_SCORE = 10


def read_arrays(path: str) -> list[np.ndarray]:
    """Return the standardized training images, their labels, and the same for the test set."""
    data = np.load(path)
    training_images = data["train"].astype(np.float32)
    mean = training_images.mean(axis=0)
    deviation = training_images.std(axis=0)
    arrays = []
    for split in ("train", "test"):
        arrays.append(np.clip((data[split] - mean) / deviation, -MAX_Z_SCORE, MAX_Z_SCORE))
        arrays.append(data[f"{split}_labels"].astype(np.int64))
    return arrays


def evaluate_sklearn(path: str, epochs: int) -> None:
    from sklearn.neural_network import MLPClassifier

    images, labels, test_images, test_labels = read_arrays(path)
    model = MLPClassifier(
        (256, 128), batch_size=BATCH_SIZE, max_iter=epochs, early_stopping=True, n_iter_no_change=epochs, random_state=0
    )
    print(model.fit(images, labels).score(test_images, test_labels))


def evaluate_torch(path: str, epochs: int) -> None:
    import torch
    from torch import nn
    from torch.nn.functional import cross_entropy

    images, labels, test_images, test_labels = map(torch.from_numpy, read_arrays(path))
    model = nn.Sequential()
    for shape in [(784, 256), (256, 128)]:
        model.extend([nn.Linear(*shape), nn.ReLU(), nn.Dropout(0.2)])
    model.append(nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(model.parameters(), 0.002, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * math.ceil(TRAINING_ROWS / BATCH_SIZE))
    for _ in range(epochs):
        model.train()
        for rows in torch.randperm(TRAINING_ROWS).split(BATCH_SIZE):
            optimizer.zero_grad()
            cross_entropy(model(images[rows]), labels[rows]).backward()
            optimizer.step()
            schedule.step()
        with torch.inference_mode():
            cross_entropy(model.eval()(images[TRAINING_ROWS:]), labels[TRAINING_ROWS:]).item()
    print((model(test_images).argmax(1) == test_labels).float().mean().item())


if __name__ == "__main__":
    {"sklearn": evaluate_sklearn, "torch": evaluate_torch}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
