"""Memory that is always released, and is larger each time."""

from collections.abc import Iterator, Sequence

from gpuleak.diagnosis.causes import JudgedCause

_ADVICE = "Check that its size has a limit, such as a longest input, that fits the GPU."


def with_peaks_named(judged_causes: Sequence[JudgedCause]) -> Iterator[JudgedCause]:
    """Turns causes of which only the peak grows into one `growing-peak` each.

    A buffer peaks in each state that it passes through, and is named where it was made.
    """
    yield from (each for each in judged_causes if not each.judgement.is_peak)
    peaks = [each for each in judged_causes if each.judgement.is_peak and each.measure == "size"]
    named = set()
    for judged in sorted(peaks, key=lambda each: each.cause.holdings[0].state != "private"):
        if (peak_bytes := max(each.peak_bytes for each in judged.cause.holdings)) not in named:
            named.add(peak_bytes)
            memory = (
                ""
                if judged.cause.key.memory == "device"
                else f" of {judged.cause.key.memory} memory"
            )
            yield judged._replace(
                kind="growing-peak",
                summary=f"a peak of {{bytes}}{memory} that keeps rising",
                advice=(_ADVICE,),
                offers_remedies=False,
            )
