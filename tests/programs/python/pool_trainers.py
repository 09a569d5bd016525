"""Jobs under the libraries that people train with: pool_trainers.py CASE [leak]

A comment that starts with a case's name marks the line that makes what it leaks.
"""

import os
import sys
import time

import torch
from torch import nn

STEPS, WIDTH = 60, 256
LEAKS = sys.argv[2:] == ["leak"]


def network():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))


def batches(**options):
    rows = torch.utils.data.TensorDataset(torch.rand(STEPS * WIDTH, WIDTH))
    return torch.utils.data.DataLoader(rows, WIDTH, **options)


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers, self.predictions = network(), []

        def training_step(self, batch):
            output = self.layers(batch[0])  # lightning
            if LEAKS:
                self.predictions.append(output.detach())
            return output.square().mean()

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=1, accelerator="cuda", devices=1, **options).fit(
        Module(), batches()
    )


def language_model():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 512, "n_embd": 128, "n_layer": 2, "n_head": 2}
    config = GPT2Config(**sizes, bos_token_id=1, eos_token_id=1, attn_implementation="eager")
    return GPT2LMHeadModel(config).cuda()


def trainer():
    from transformers import Trainer, TrainingArguments

    class Recording(Trainer):
        seen = []  # noqa: RUF012

        def compute_loss(self, model, inputs, **options):
            outputs = model(**inputs)  # trainer
            if LEAKS:
                self.seen.append(outputs.logits.detach())
            return outputs.loss

    tokens = torch.randint(2, 512, (STEPS * 8, 32))
    arguments = TrainingArguments("out", max_steps=STEPS, save_strategy="no", disable_tqdm=True)
    rows = [{"input_ids": each, "labels": each} for each in tokens]
    Recording(language_model(), arguments, train_dataset=rows).train()


def generate(calls=STEPS if LEAKS else 2):
    model, caches = language_model().eval(), []
    prompt = torch.randint(2, 512, (96, 8), device="cuda")
    options = {"return_dict_in_generate": LEAKS, "pad_token_id": 1}
    for _ in range(calls):
        length = 4 if LEAKS else 400
        if "GPULEAK_SIMULATED_MACHINE" in os.environ:
            # The stand-in computes nothing, so its device never says that the text is finished.
            tokens = iter(range(1, length + 1))
            model._has_unfinished_sequences = lambda *_, left=tokens, **__: next(left, False)
        result = model.generate(prompt, max_new_tokens=length, **options)  # generate
        if LEAKS:
            caches.append(result.past_key_values)


def one_generation():
    generate(1)


def train_in_parallel(rank):
    torch.distributed.init_process_group(
        "gloo", f"file://{os.getcwd()}/group", rank=rank, world_size=2
    )
    # Without these the ranks would compare figures, which the stand-in's devices do not keep.
    options = {"init_sync": False, "find_unused_parameters": True}
    model, losses = nn.parallel.DistributedDataParallel(network().cuda(), **options), []
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(STEPS):
        errors = model(torch.rand(WIDTH, WIDTH, device="cuda")).abs()  # distributed
        optimizer.zero_grad()
        errors.mean().backward()
        optimizer.step()
        if LEAKS and rank == 1:
            losses.append(errors.detach())
    torch.distributed.destroy_process_group()


def distributed():
    torch.multiprocessing.start_processes(train_in_parallel, nprocs=2, start_method="fork")


def workers():
    model, inputs = network().cuda(), []
    for (batch,) in batches(num_workers=2, pin_memory=True):
        batch = batch.cuda(non_blocking=True)  # workers
        model(batch).mean().backward()
        if LEAKS:
            inputs.append(batch)


def compiled():
    backend = os.environ.get("COMPILE_BACKEND", "inductor")
    model, outputs = torch.compile(network().cuda(), backend=backend), []
    for _ in range(STEPS):
        output = model(torch.rand(WIDTH, WIDTH, device="cuda"))  # compiled
        output.mean().backward()
        if LEAKS:
            outputs.append(output.detach())
        time.sleep(0.004)


def graphs():
    state, captured = torch.rand(WIDTH, WIDTH, device="cuda"), {}
    for step in range(STEPS):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = state.sin()  # graphs
        graph.replay()
        captured[step if LEAKS else 0] = graph, output
        time.sleep(0.01)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
