"""The kernels of `jaxnets bench` in eager PyTorch, at the same sizes. Prints each one's items per second, as JSON."""

import json
import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import nn
from torch.nn.functional import cross_entropy, dropout, logsigmoid

IS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if IS_GPU else "cpu"
TRIAL_COUNT = 5
WARMUP_TRIAL_COUNT = 3


def measure_rate(step: Callable[[], object], item_count: int) -> float:
    rates = []
    call_count = 1
    for _ in range(WARMUP_TRIAL_COUNT + TRIAL_COUNT):
        start_time = time.perf_counter()
        for _ in range(call_count):
            step()
        if IS_GPU:
            torch.cuda.synchronize()
        rates.append(call_count / (time.perf_counter() - start_time))
        call_count = max(1, round(rates[-1] / TRIAL_COUNT))
    return item_count * statistics.median(rates[WARMUP_TRIAL_COUNT:])


def has_fast_bfloat16() -> bool:
    return IS_GPU or torch.cpu._is_avx512_bf16_supported()


def measure_training(
    parameters: Iterable[torch.Tensor],
    compute_loss: Callable[[], torch.Tensor],
    item_count: int,
    bfloat16: bool = False,
) -> float:
    parameters = list(parameters)
    optimizer = torch.optim.AdamW(parameters, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, bfloat16):
            loss = compute_loss()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()

    return measure_rate(step, item_count)


def measure_mlp() -> float:
    batch_size = 4096 if IS_GPU else 256
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    inputs = torch.randn(batch_size, 784)
    labels = torch.randint(10, (batch_size,))
    return measure_training(model.parameters(), lambda: cross_entropy(model(inputs), labels), batch_size)


def measure_recurrent(cell_class: type[nn.RNNBase]) -> float:
    ids = torch.randint(64, (33, 1024 if IS_GPU else 64))
    table = nn.Embedding(64, 256)
    cells = cell_class(256, 256, 2)

    def compute_loss() -> torch.Tensor:
        outputs, _ = cells(table(ids[:-1]))
        return cross_entropy((outputs @ table.weight.T).flatten(0, 1), ids[1:].flatten())

    return measure_training([table.weight, *cells.parameters()], compute_loss, ids[1:].numel(), has_fast_bfloat16())


def measure_cnn() -> float:
    ids = (10_000 ** torch.rand(1024 if IS_GPU else 64, 32)).long() - 1
    labels = torch.randint(2, (len(ids),))
    table = nn.Embedding(10_000, 64)
    head = nn.Linear(300, 2)
    convolutions = [nn.Conv1d(64, 100, width, padding=width // 2) for width in (3, 4, 5)]

    def compute_loss() -> torch.Tensor:
        embeddings = table(ids).mT
        features = torch.cat([convolve(embeddings).amax(-1) for convolve in convolutions], -1).relu()
        return cross_entropy(head(features), labels)

    parameters = nn.ModuleList([table, head, *convolutions]).parameters()
    return measure_training(parameters, compute_loss, ids.numel(), has_fast_bfloat16())


def measure_neighbours() -> float:
    table = torch.randn(1_000_000 if IS_GPU else 100_000, 128)
    queries = torch.randn(1024 if IS_GPU else 128, 128)
    return measure_rate(lambda: (queries @ table.T).topk(10), len(queries))


def measure_ranking() -> float:
    features = torch.randn(1024 if IS_GPU else 32, 64, 136)
    gains = torch.rand(len(features), 64, 1)
    hidden_layer = nn.Linear(136, 8 * 32)
    output_weights = nn.Parameter(torch.randn(8, 32))

    def compute_loss() -> torch.Tensor:
        scores = (dropout(hidden_layer(features).relu(), 0.1).view(-1, 64, 8, 32) * output_weights).sum(-1)
        return -(gains * scores.log_softmax(1)).sum(1).mean()

    return measure_training([*hidden_layer.parameters(), output_weights], compute_loss, gains.numel())


def measure_clicks() -> float:
    queries = torch.randint(100_000, (2**15,))
    pairs = torch.randint(1_000_000, (10, len(queries)))
    clicks = torch.rand(pairs.shape) < 1 / 7
    parameters = [nn.Parameter(torch.zeros(size)) for size in (100_000, 1_000_000, 100_000, 1_000_000, 1)]
    query_attraction, pair_attraction, query_satisfaction, pair_satisfaction, continuation = parameters

    def compute_loss() -> torch.Tensor:
        attractions = query_attraction[queries] + pair_attraction[pairs]
        satisfactions = query_satisfaction[queries] + pair_satisfaction[pairs]
        loss = sum(parameter.square().sum() for parameter in parameters) / 1e6
        log_examination = 0
        for attraction, satisfaction, is_clicked in zip(attractions, satisfactions, clicks, strict=True):
            log_click = log_examination + logsigmoid(attraction)
            log_skip = (-log_click.expm1()).log()
            loss = loss - torch.where(is_clicked, log_click, log_skip).mean()
            log_examined_skip = log_examination + logsigmoid(-attraction) - log_skip
            log_stay = torch.where(is_clicked, logsigmoid(-satisfaction), log_examined_skip)
            log_examination = logsigmoid(continuation) + log_stay
        return loss

    return measure_training(parameters, compute_loss, len(queries))


def measure_transformer() -> float:
    ids = torch.randint(30_522, (512 if IS_GPU else 8, 128))
    layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(30_522, 384), nn.LayerNorm(384), nn.TransformerEncoder(layer, 6)).eval()
    with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16, has_fast_bfloat16()):
        return measure_rate(lambda: model(ids), ids.numel())


KERNELS = {
    "mlp": measure_mlp,
    "elman": partial(measure_recurrent, nn.RNN),
    "gru": partial(measure_recurrent, nn.GRU),
    "lstm": partial(measure_recurrent, nn.LSTM),
    "cnn": measure_cnn,
    "neighbours": measure_neighbours,
    "ranking": measure_ranking,
    "clicks": measure_clicks,
    "transformer": measure_transformer,
}

if __name__ == "__main__":
    torch.set_default_device(DEVICE)
    print(json.dumps({name: measure() for name, measure in KERNELS.items()}))
