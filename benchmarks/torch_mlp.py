"""The PyTorch peer: a plain training loop with fused Adam, and torch.nn.utils.prune."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn.utils import prune


class TorchMLP:
    """A ReLU classifier that starts from Glorot's weights, as the other two libraries do."""

    def __init__(self, hidden_layer_sizes=(100,), batch_size=200, max_iter=200, random_state=0):
        self.hidden_layer_sizes, self.batch_size = hidden_layer_sizes, batch_size
        self.max_iter, self.random_state = max_iter, random_state

    def fit(self, X, y):
        torch.manual_seed(self.random_state)
        sizes = [X.shape[1], *self.hidden_layer_sizes, y.max() + 1]
        self.layers = [torch.nn.Linear(*pair) for pair in pairwise(sizes)]
        for layer in self.layers:
            torch.nn.init.xavier_uniform_(layer.weight)
        steps = [step for layer in self.layers for step in (layer, torch.nn.ReLU())]
        self.network = torch.nn.Sequential(*steps[:-1])
        return self.train(X, y, [1e-3] * self.max_iter)

    def train(self, X, y, rates):
        X, y = torch.from_numpy(X), torch.from_numpy(y)
        optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        for rate in rates:
            optimizer.param_groups[0]["lr"] = rate
            for rows in torch.randperm(len(X)).split(self.batch_size):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(self.network(X[rows]), y[rows]).backward()
                optimizer.step()
        return self

    def prune(self, X, y, n_weights, step, n_epochs):
        """Prune by global magnitude down to `n_weights`, and retrain after each round."""
        weights = [(layer, "weight") for layer in self.layers]
        while (n_left := sum(int(m.weight.count_nonzero()) for m in self.layers)) > n_weights:
            amount = min(int(step * n_left), n_left - n_weights)
            prune.global_unstructured(weights, prune.L1Unstructured, amount=amount)
            self.train(X, y, [1e-3] * (n_epochs - n_epochs // 3) + [2e-4] * (n_epochs // 3))
        return self

    def predict(self, X):
        with torch.inference_mode():
            return self.network(torch.from_numpy(X)).argmax(dim=1).numpy()

    def score(self, X, y):
        return np.mean(self.predict(X) == y)
