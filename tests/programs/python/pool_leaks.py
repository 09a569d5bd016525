"""Ordinary PyTorch mistakes, and healthy jobs that look like them: pool_leaks.py CASE...

Each case has a process of its own. A comment that starts with a case's name marks the line
that makes what it leaks.
"""

import collections
import concurrent.futures
import contextlib
import functools
import gc
import multiprocessing
import sys
import threading
import time

import torch
from torch import nn

STEPS, WIDTH = 60, 256
"""A batch is WIDTH by WIDTH numbers, which is 256 KiB."""


def steps(count=STEPS):
    for step in range(count):
        yield step
        time.sleep(0.01)
    print("live", torch.cuda.memory_allocated(), flush=True)


def batch():
    return torch.rand(WIDTH, WIDTH, device="cuda")  # slices_kept


def network(depth=2):
    layers = (each for _ in range(depth) for each in (nn.Linear(WIDTH, WIDTH), nn.ReLU()))
    return nn.Sequential(*layers).cuda()


def train(model, keep=lambda loss, output: None, count=STEPS):
    optimizer = torch.optim.Adam(model.parameters())
    for _ in steps(count):
        output = model(batch())  # outputs_list
        loss = output.square().mean()
        optimizer.zero_grad()
        loss.backward()  # gradients_kept
        optimizer.step()
        keep(loss, output)


def loss_sum():
    model, total = network(), 0
    for _ in steps():
        loss = model(batch()).square().mean()  # loss_sum
        total = total + loss


def outputs_list():
    outputs = []
    train(network(), lambda loss, output: outputs.append(output.detach()))


def gradients_kept():
    model, history = network(1), {}
    train(model, lambda *_: history.update({len(history): model[0].weight.grad}))


class Meter:
    __slots__ = ("seen",)

    def __init__(self):
        self.seen = []


METER = Meter()


def slices_kept():
    for _ in steps():
        METER.seen.append(batch()[0, :4])


def columns_kept():
    columns = []
    for _ in steps():
        columns.append(torch.rand(WIDTH, WIDTH, device="cuda")[:, 0].detach())  # columns_kept


def pinned_batches():
    state, copies = batch(), []
    for _ in steps():
        copies.append(torch.empty(3 << 20, dtype=torch.uint8, pin_memory=True))  # pinned_batches
        state.sin().sum()


def healthy_pinned_staging():
    state, staged = batch(), collections.deque(maxlen=4)
    for step in steps():
        staged.append(torch.empty((1 + step % 3) << 20, dtype=torch.uint8, pin_memory=True))
        state.sin().sum()


@functools.cache
def mask(length):
    return torch.ones(WIDTH, WIDTH + length, device="cuda")  # unbounded_cache


def unbounded_cache():
    for step in steps():
        mask(step).sum()


def attempt():
    hidden = batch().sin()  # exceptions_kept
    raise ValueError(len(hidden))


def exceptions_kept():
    failures = []
    for _ in steps():
        try:
            attempt()
        except ValueError as error:
            failures.append(error)


def watch(module):
    activations = []
    module.register_forward_hook(lambda _, inputs, output: activations.append(output.detach()))


def hook_collects():
    model = network(1)
    watch(model)
    for _ in steps():
        model(batch()).mean().backward()  # hook_collects


def inference():
    model, answers = network(1), []
    for _ in steps():
        answers.append(model(batch()).detach())  # inference
    # The hook sees them go, as it would a loader's weights.
    del answers
    time.sleep(0.5)


class Sample:
    def __init__(self):
        self.features = batch().cos()  # garbage_cycle
        self.me = self


def garbage_cycle():
    gc.disable()
    for _ in steps():
        Sample()


def concatenated():
    history = batch()
    for _ in steps():
        history = torch.cat([history, batch()])  # concatenated


def in_a_thread():
    def serve():
        replies = collections.deque()
        for _ in steps():
            replies.append(batch().neg())  # in_a_thread

    worker = threading.Thread(target=serve)
    worker.start()
    worker.join()


def comprehension():
    return [batch().exp() for _ in steps()]  # comprehension


class Keeping(torch.autograd.Function):
    seen = []  # noqa: RUF012

    @staticmethod
    def forward(_, tensor):
        return tensor * 2

    @staticmethod
    def backward(_, gradient):
        Keeping.seen.append(gradient * 2)  # own_backward
        return gradient


def own_backward():
    weights = batch().requires_grad_()
    for _ in steps():
        Keeping.apply(weights).mean().backward()


def inputs_gradients():
    model, inputs = network(1), []
    for _ in steps():
        inputs.append(batch().requires_grad_())
        model(inputs[-1]).mean().backward()  # inputs_gradients


def concatenated_without_pauses():
    model, outputs = network(), batch()
    with torch.no_grad():
        for _ in range(4 * STEPS):
            outputs = torch.cat([outputs, model(batch())])  # concatenated_without_pauses


def small_outputs():
    layers = (each for _ in range(12) for each in (nn.Linear(WIDTH, WIDTH), nn.ReLU()))
    model, outputs = nn.Sequential(*layers, nn.Linear(WIDTH, 16)).cuda(), []
    for _ in steps():
        output = model(torch.rand(16 * WIDTH, WIDTH, device="cuda"))
        output.square().mean().backward()
        outputs.append(output.detach())


def one_of_many():
    kept = []
    for _ in steps():
        parts = [batch() for _ in range(150)]
        time.sleep(0.005)
        kept.append(parts[0])
        del parts


def starts_late():
    model, outputs = network(), []
    for step in steps(2 * STEPS):
        output = model(batch())
        output.mean().backward()
        if step >= STEPS:
            outputs.append(output.detach())


def dropped(steps_after):
    outputs = []
    for step in steps(STEPS + steps_after):
        if step >= STEPS:
            outputs.clear()
        outputs.append(batch())


def dropped_at_the_end():
    dropped(2)


def dropped_half_way():
    dropped(STEPS)


def futures_kept():
    model, futures = network(), []
    with concurrent.futures.ThreadPoolExecutor(1) as pool, torch.no_grad():
        for _ in steps():
            futures.append(pool.submit(torch.exp, model(batch())))


def several_threads():
    model, answers, together = network(1)[0], [], threading.Barrier(4)

    @torch.no_grad()
    def serve():
        for _ in range(STEPS):
            together.wait()
            answers.append(model(batch()))
            time.sleep(0.01)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for each in [pool.submit(serve) for _ in range(4)]:
            each.result()


def tensor_hooks():
    model = network(1)
    for _ in steps():
        mask = batch().sign()  # tensor_hooks
        model[0].weight.register_hook(lambda gradient, mask=mask: gradient * mask)
        model(batch()).mean().backward()


def layer_records():
    model = network(6)
    model[4].seen = []
    for _ in steps():
        model[4].seen.append(model(batch()).detach().sin())  # layer_records


def in_one_line():
    model, losses = network(), []
    for _ in steps():
        losses.append(((loss := model(batch()).sum()).backward(), loss.detach()))


def backlog():
    model, waiting = network(), collections.deque()
    for step in steps(2 * STEPS):
        waiting.append(model(batch()).detach())
        if step % 4 == 3:
            waiting.popleft()


def graph_in_a_module():
    model, collections.total = network(), 0
    for _ in steps():
        collections.total += model(batch()).mean()


def healthy_training():
    losses = []
    train(network(), lambda loss, output: losses.append(loss.item()))


def healthy_deep_network():
    train(network(40), count=20)


def healthy_window():
    recent = collections.deque(maxlen=12)
    train(network(), lambda loss, output: recent.append(output.detach()), 2 * STEPS)


def healthy_bounded_cache():
    bounded = functools.lru_cache(16)(mask.__wrapped__)
    for step in steps(3 * STEPS):
        bounded(step * 7 % 40).sum()


def healthy_epochs():
    model = network()
    for _ in range(8):
        with torch.no_grad():
            outputs = [model(batch()) for _ in steps(15)]
        torch.cat(outputs).mean()
        del outputs


def healthy_accumulation():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for step in steps():
        model(batch()).mean().backward()
        if step % 8 == 7:
            optimizer.step()
            optimizer.zero_grad()


def healthy_random_sizes():
    for size in torch.randint(1, 1 << 20, (200,), generator=torch.manual_seed(1)).tolist():
        torch.empty(size, device="cuda")
        time.sleep(0.001)


def healthy_weights_then_inference():
    model = network(60)
    with torch.no_grad():
        for _ in steps(10):
            model(batch())


def healthy_profiled():
    """Prints what PyTorch's own tools count, which tracing must not change."""
    model = network()
    torch.cuda.memory._record_memory_history(stacks="python")
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        train(model, count=12)
    print("history", len(torch.cuda.memory._snapshot()["device_traces"][0]))
    name = f"self_{'cuda' if torch.__version__ < '2.4' else 'device'}_memory_usage"
    print("profile", sum(abs(getattr(each, name)) for each in profile.events()))


@contextlib.contextmanager
def running_out_at(size_mib):
    torch.cuda.set_per_process_memory_fraction((size_mib << 20) / torch.cuda.mem_get_info()[1])
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        yield


@running_out_at(240)
def fragmented():
    kept = []
    for _ in range(6):
        large = torch.empty(32 << 20, dtype=torch.uint8, device="cuda")
        del large
        kept.append(torch.empty(2 << 20, dtype=torch.uint8, device="cuda"))  # fragmented
        kept.append(torch.empty(30 << 20, dtype=torch.uint8, device="cuda"))
        time.sleep(0.05)
    del kept[1::2]
    torch.empty(64 << 20, dtype=torch.uint8, device="cuda")  # too large


@running_out_at(240)
def until_full():
    history = []
    for _ in steps(1000):
        history.append(torch.rand(1 << 20, device="cuda").sin())  # until_full


class Residual(nn.Linear):
    def forward(self, hidden):
        return hidden + super().forward(hidden.sin()).relu()  # batch_too_large


@running_out_at(400)
def batch_too_large():
    model = nn.Sequential(*(Residual(WIDTH, WIDTH) for _ in range(80))).cuda()
    try:
        model(torch.rand(16 * WIDTH, WIDTH, device="cuda"))
    finally:
        time.sleep(0.5)


@running_out_at(40)
def models_until_full():
    METER.seen = []
    try:
        for _ in steps():
            METER.seen.append(network(4))
    finally:
        time.sleep(0.5)


def only_the_model():
    model, inputs, outputs = network(), batch(), []
    for _ in steps():
        outputs.append(model(inputs))  # only_the_model
    # Were they to go before the exit, they could be the activations of a single pass.
    METER.seen = outputs


if __name__ == "__main__":
    # Once for all: the first optimizer imports much.
    import torch._dynamo

    for name in sys.argv[1:]:
        case = multiprocessing.get_context("fork").Process(target=globals()[name])
        case.start()
        case.join()
