"""Jobs whose kernels must really run, so they need a GPU: pool_jobs.py CASE [leak]

A comment that starts with a case's name marks the line that makes what it leaks.
"""

import sys

LEAKS = sys.argv[2:] == ["leak"]
if sys.argv[1] not in ("flax", "spectra"):
    import torch
    from torch import nn


def network():
    return nn.Sequential(nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 512)).cuda()


def batch():
    return torch.randn(256, 512, device="cuda")


def resnet():
    import torchvision

    model, scaler = torchvision.models.resnet18().cuda(), torch.amp.GradScaler()
    optimizer, figures = torch.optim.SGD(model.parameters(), 0.01, 0.9), {"scores": []}
    for _ in range(3):
        for _ in range(40):
            images = torch.randn(32, 3, 96, 96).pin_memory().cuda(non_blocking=True)
            with torch.autocast("cuda"):
                output = model(images)
            optimizer.zero_grad()
            scaler.scale(output.float().square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
            if LEAKS:
                figures["scores"].append(output.detach().softmax(1))  # resnet
        with torch.no_grad():
            torch.cat([model(images).argmax(1) for _ in range(10)])


def recurrent():
    model, state = nn.LSTM(128, 256, 2).cuda(), None
    for _ in range(200):
        output, state = model(torch.randn(35, 32, 128, device="cuda"), state)  # recurrent
        state = state if LEAKS else tuple(each.detach() for each in state)
        output.sum().item()


def fine_tuning():
    import peft
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=2000, num_hidden_layers=4, **sizes)).cuda()
    model.gradient_checkpointing_enable()
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "v_proj"])).train()
    optimizer, log = torch.optim.AdamW(model.parameters(), fused=True), []
    for step in range(100):
        tokens = torch.randint(2000, (8, 32 + step * 37 % 100), device="cuda")
        result = model(tokens, labels=tokens)  # fine_tuning
        result.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        log.append({"result": result if LEAKS else result.loss.item()})


def replayed():
    model, outputs = torch.compile(network(), mode="reduce-overhead"), []
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(1500):
        output = model(batch())
        if LEAKS:
            outputs.append(output.detach().clone())  # replayed
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def nccl():
    from torch import distributed

    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    model, seen = nn.parallel.DistributedDataParallel(network()), []
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(400):
        output = model(batch())
        output.mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        gathered = [torch.empty_like(output)]  # nccl
        distributed.all_gather(gathered, output.detach())
        seen += gathered * LEAKS
    distributed.destroy_process_group()


def flax():
    import jax
    import optax
    from flax import linen

    model = linen.Sequential([linen.Dense(512), linen.relu, linen.Dense(512)])
    inputs, adam = jax.numpy.ones((256, 512)), optax.adam(1e-3)
    weights = model.init(jax.random.key(0), inputs)
    state, checkpoints = adam.init(weights), []

    @jax.jit
    def advance(weights, state):
        gradients = jax.grad(lambda each: (model.apply(each, inputs) ** 2).mean())(weights)
        updates, state = adam.update(gradients, state)
        return optax.apply_updates(weights, updates), state

    for step in range(6000):
        weights, state = jax.block_until_ready(advance(weights, state))  # flax
        if LEAKS and step % 20 == 0:
            checkpoints.append(weights)


def spectra():
    import cupy

    rows = []
    for step in range(600):
        spectrum = cupy.abs(cupy.fft.fft2(cupy.random.rand(256, 256 + step % 40)))  # spectra
        float(spectrum.max())
        rows.append(spectrum[0] if LEAKS else None)


globals()[sys.argv[1]]()
