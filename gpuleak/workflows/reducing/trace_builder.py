"""Writes a finished ledger down as a trace."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable

from gpuleak.journal.events import Call
from gpuleak.journal.node import NodeJournals
from gpuleak.journal.process import ProcessJournal
from gpuleak.journal.symbols import Symbolizer
from gpuleak.ledger import holdings
from gpuleak.ledger.failures import Evidence
from gpuleak.ledger.ledger import CHARGE, Ledger
from gpuleak.ledger.work import Lives, WorkClock
from gpuleak.system.files import printable
from gpuleak.trace import model
from gpuleak.trace.ranks import find_rank
from gpuleak.trace.tables import intern
from gpuleak.trace.work import work_gains
from gpuleak.workflows.reducing.trace_tables import TraceTables, is_hook

_LARGEST = 2**53


def build_trace(
    journals: NodeJournals, ledger: Ledger, symbolizer: Symbolizer, gaps: Iterable[tuple[str, str]]
) -> model.Trace:
    names = TraceTables(symbolizer)
    node = _NodeBuilder(journals, ledger, names).build(gaps)
    run = journals.run
    return model.Trace(
        format=model.FORMAT,
        version=model.VERSION,
        gpuleak_version=run.gpuleak_version,
        command=run.command,
        simulated=run.simulated,
        exit_status=run.exit_status,
        modules=list(names.modules),
        frames=list(names.frames),
        stacks=[list(stack) for stack in names.stacks],
        nodes=[node],
        attached=run.attached,
    )


def _lives(lives: Lives) -> model.Lives | None:
    if lives.origin < 0:
        return None
    cohorts = [model.Cohort(birth, count, death) for (birth, death), count in lives.ended.items()]
    cohorts += (model.Cohort(birth, count) for birth, count in lives.alive.items() if count)
    return model.Lives(min(lives.origin, _LARGEST), min(lives.bin_work, _LARGEST), cohorts)


class _NodeBuilder:
    """Turns the ledger's names and times into the trace's indexes and relative times."""

    def __init__(self, journals: NodeJournals, ledger: Ledger, names: TraceTables) -> None:
        self._journals = journals
        self._ledger = ledger
        self._names = names
        self._ordered = sorted(journals.processes.values(), key=lambda each: each.status.start_ns)
        self._process_index = {each.name: index for index, each in enumerate(self._ordered)}
        self._device_index: dict[str, int] = {}
        self._stack_index: dict[tuple[str, int], int] = {}
        self._pools_by_segment = ledger.pool_blocks.names_by_segment()

    def build(self, gaps: Iterable[tuple[str, str]]) -> model.Node:
        run = self._journals.run
        work: dict[str, dict[int, int]] = defaultdict(dict)
        for index, moment in enumerate(self._ledger.timeline.moments):
            for name, total in moment.work.items():
                work[name][index] = min(total, _LARGEST)
        processes = [self._process(journal, work[journal.name]) for journal in self._ordered]
        node_holdings, failures = self._holdings(), self._failures()
        return model.Node(
            host=run.host,
            boot_id=run.boot_id,
            start_unix_ns=run.start_unix_ns,
            moments_ns=[self._time(moment.time_ns) for moment in self._ledger.timeline.moments],
            processes=processes,
            devices=self._devices(),
            holdings=node_holdings,
            failures=failures,
            gaps=[model.Gap(printable(code), printable(message)) for code, message in gaps],
            driver_version=self._driver_version(),
            reclaim_from=run.reclaim_from,
        )

    def _driver_version(self) -> str | None:
        """That of the first device which the job used."""
        if (inventory := self._journals.sampler.inventory) is None:
            return None
        versions = {gpu.uuid: gpu.driver_version for gpu in inventory.gpus}
        return versions.get(next(iter(self._device_index), "")) or inventory.driver_version

    def _time(self, time_ns: int) -> int:
        return min(max(time_ns - self._journals.run.start_ns, 0), 2**60)

    def _time_if(self, time_ns: int | None) -> int | None:
        return self._time(time_ns) if time_ns else None

    def _device(self, uuid: str | None) -> int | None:
        return None if uuid is None else intern(self._device_index, uuid)

    def _stack(self, process: str, stack: int) -> int:
        if (process, stack) not in self._stack_index:
            addresses = self._journals.processes[process].definitions.stacks.get(stack, ())
            self._stack_index[process, stack] = self._names.add_stack(addresses)
        return self._stack_index[process, stack]

    def _site(self, site: holdings.Site) -> model.Site:
        return model.Site(self._process_index[site.process], self._stack(*site))

    def _process(self, journal: ProcessJournal, work: dict[int, int]) -> model.Process:
        clock = self._ledger.holdings.clocks.get(journal.name, WorkClock())
        state, definitions = self._ledger.state.process(journal.name), journal.definitions
        return model.Process(
            pid=(self._journals.run.attached and self._journals.outer_pid(journal.name))
            or journal.identity.pid,
            program=printable(definitions.program),
            start_ns=self._time(journal.status.start_ns),
            pid_namespace=journal.identity.pid_namespace,
            start_ticks=journal.identity.start_ticks,
            image=journal.identity.image,
            rank=find_rank(definitions.settings),
            settings={printable(k): printable(v) for k, v in sorted(definitions.settings.items())},
            modules=sorted(
                {
                    self._names.add_module(each)
                    for each in definitions.modules.values()
                    if not is_hook(each)
                }
            ),
            calls=[
                model.CallCount(
                    printable(call.name),
                    printable(call.kind),
                    printable(call.action),
                    count.succeeded,
                    count.failed,
                )
                for call, count in state.calls.items()
            ],
            balances=[
                model.Balance(printable(kind), each.opens, each.closes, each.closes_in_shutdown)
                for kind, each in state.balances.items()
            ],
            first_context_ns={
                intern(self._device_index, uuid): self._time(time_ns)
                for uuid, time_ns in state.first_context_ns.items()
            },
            work_start_ns=self._time_if(state.work_start_ns),
            last_acquire_ns=self._time_if(state.last_acquire_ns),
            shutdown_ns=self._time_if(state.shutdown_ns),
            exit_ns=self._time_if(state.exit_ns),
            end_ns=self._time_if(state.end_ns),
            stopped_recording_ns=self._time_if(journal.status.stopped_ns),
            attached_ns=self._time_if(state.attached_ns),
            first_work=min(work, default=0),
            work=work_gains(work),
            launch_count=min(clock.launch_count, _LARGEST) if definitions.counts_work else None,
            retried_count=state.retried_count,
            ambiguous_closes=state.ambiguous_closes,
        )

    def _holdings(self) -> list[model.Holding]:
        levels: dict[holdings.Holding, list[model.Level]] = defaultdict(list)
        peaks: dict[holdings.Holding, list[model.Peak]] = defaultdict(list)
        most: dict[holdings.Holding, int] = defaultdict(int)
        for index, moment in enumerate(self._ledger.timeline.moments):
            for holding, level in moment.levels.items():
                is_sane = max(level) <= _LARGEST
                *figures, high_bytes = level if is_sane else (min(e, _LARGEST) for e in level)
                levels[holding].append(model.Level(index, *figures))
                if high_bytes > most[holding]:
                    most[holding] = high_bytes
                    if high_bytes > level.size_bytes:
                        peaks[holding].append(model.Peak(index, high_bytes))
        untrusted = self._ledger.pool_blocks.abandoned_keys()
        return [self._holding(e, levels[e], peaks[e]) for e in levels if e.key not in untrusted]

    def _keeper(self, site: holdings.Site) -> model.Keeper | None:
        texts = self._journals.processes[site.process].definitions.keepers.get(site.stack)
        return model.Keeper(list(map(printable, texts[1:])), printable(texts[0])) if texts else None

    def _holding(
        self, holding: holdings.Holding, levels: list[model.Level], peaks: list[model.Peak]
    ) -> model.Holding:
        key = holding.key
        return model.Holding(
            kind="nvml-charge" if key.kind == CHARGE else key.kind,
            state=printable(key.state),
            memory=key.memory,
            counted=key.counted,
            holder=self._site(key.holder),
            levels=levels,
            device=self._device(key.device),
            owner=self._site(key.owner) if key.owner else None,
            owner_role=key.owner_role,
            made=self._site(key.made) if key.made else None,
            peak_count=holding.peak_count,
            peak_bytes=min(holding.peak_bytes, _LARGEST),
            overhead_bytes=min(holding.peak_overhead_bytes, _LARGEST),
            endings=[
                model.Ending(how, self._stack(key.holder.process, stack), in_shutdown, count)
                for (how, stack, in_shutdown), count in holding.endings.items()
            ],
            peaks=peaks,
            reclaimed_bytes=min(holding.reclaimed_bytes, _LARGEST),
            lives=_lives(holding.lives) if holding.peak_count > 1 else None,
            pool=printable(key.pool or self._pools_by_segment.get(key.holder, "")),
            keeper=self._keeper(key.holder),
        )

    def _failures(self) -> list[model.Failure]:
        return [
            model.Failure(
                site=self._site(key.site),
                name=printable(key.type.name),
                kind=printable(key.type.kind),
                action=printable(key.type.action),
                result=key.result,
                count=failure.count,
                examples=[self._failed_call(call) for call in failure.examples],
                out_of_memory=failure.examples[0].ran_out_of_memory,
                error_class=printable(failure.examples[0].error_class),
                evidence=self._evidence(key.evidence) if key.evidence else None,
            )
            for key, failure in self._ledger.failures.by_key.items()
        ]

    def _evidence(self, evidence: Evidence) -> model.Evidence:
        site = self._site(evidence.site)
        return model.Evidence(evidence.situation, site, evidence.kind, evidence.memory)

    def _failed_call(self, call: Call) -> model.FailedCall:
        return model.FailedCall(
            self._time(call.time_ns),
            self._device(call.device),
            min(call.size_bytes, _LARGEST),
            None if call.free_bytes is None else min(call.free_bytes, _LARGEST),
        )

    def _devices(self) -> list[model.Device]:
        """The devices that the job used, or all of them if it was not seen to use any."""
        inventory = self._journals.sampler.inventory
        vendors = ChainMap(*(each.definitions.vendors for each in self._ordered))
        gpus = {gpu.uuid: gpu for gpu in inventory.gpus} if inventory else {}
        return [
            model.Device(
                uuid.replace("GPU-", "MIG-") if gpu.is_mig else uuid,
                gpu.name,
                gpu.total_bytes,
                self._samples(uuid),
                gpu.is_unified,
                gpu.vendor,
            )
            if (gpu := gpus.get(uuid))
            else model.Device(printable(uuid), vendor=printable(vendors.get(uuid, "")))
            for uuid in self._device_index or gpus
        ]

    def _samples(self, uuid: str) -> list[model.Sample]:
        return [
            model.Sample(
                index,
                sample.reading.used_bytes,
                sample.reading.job_bytes,
                sample.reading.others_bytes,
                sample.overhead_bytes,
                sample.is_settled,
            )
            for index, moment in enumerate(self._ledger.timeline.moments)
            if (sample := moment.samples.get(uuid))
        ]
