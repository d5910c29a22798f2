"""The conda channels that an imported spec keeps."""

from contextlib import suppress
from dataclasses import replace

from lockgen.backends.conda.channel import CHANNEL, is_permitted, public_url
from lockgen.formats.channels import parse_channel
from lockgen.model.errors import BadInput
from lockgen.plans.importing.draft import SpecDraft
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.session import Session


def with_channels(session: Session, draft: SpecDraft, environment: PlanEnvironment) -> SpecDraft:
    """In the plan's order, less those whose packages the index or conda-forge now gives. conda-forge is always one."""
    if not draft.spec.conda:
        return draft
    named: dict[str, None] = {}
    for text in environment.conda_channels:
        with suppress(BadInput):
            channel = parse_channel(public_url(text))
            channel = CHANNEL if channel.rpartition("/")[2] == CHANNEL else channel
            named |= {} if session.catalogue.plans.matches("conda-replaced-channel", channel) else {channel: None}
    # A requirement tells only the last part of its channel's URL.
    kept = [each for each in named if "://" in each or not any(other.endswith(f"/{each}") for other in named)]
    barred = [channel for channel in kept if not is_permitted(session, channel)]
    draft = draft.leaving_out(barred, "conda channels that registries-only does not permit", "warning")
    channels = tuple(dict.fromkeys(each for each in (*kept, CHANNEL) if each not in barred))
    if channels == (CHANNEL,):
        return draft

    def bound(text: str) -> str:
        spec = next((each for each in environment.conda_specs.values() if each.name == text.split()[0]), None)
        own = spec and spec.channel and next((each for each in channels if f"/{each}".endswith(f"/{spec.channel}")), "")
        return f"{own}::{text}" if own else text

    return replace(draft, spec=replace(draft.spec, conda=tuple(map(bound, draft.spec.conda)), conda_channels=channels))
