"""The policies that can be selected, saved and loaded by name."""

from collections.abc import Iterable, Mapping
from typing import Any

from tagjax.core.registry import Registry
from tagjax.errors import TagjaxError, make_unknown_name_error
from tagjax.interactive.bandit import Bandit
from tagjax.interactive.neighbours import KNN, Hybrid
from tagjax.interactive.policy import Policy, Random

POLICIES = Registry(
    "policy", Policy, {"bandit": Bandit, "hybrid": Hybrid, "knn": KNN, "random": Random}
)


def resolve_policies(
    choices: Iterable[Any] | Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Policy]:
    """Create the policies of a comparison.

    Args:
        choices: names in `POLICIES` or `Policy` instances, or a dict of them by any names.
        settings: a key "KEY" applies to every policy that has that setting, and "NAME.KEY" to the
            policy NAME alone.

    Returns:
        The policies by name, in the order of `choices`.

    Raises:
        TagjaxError: if two policies have the same name, or no policy has one of the settings.
    """
    policies = _name_policies(choices)
    settings_by_name: dict[str, dict[str, Any]] = {name: {} for name in policies}
    # A setting for one policy comes later, so that it overrides a shared one.
    for path in sorted(settings, key=lambda path: "." in path):
        prefix, _, key = path.rpartition(".")
        if prefix and prefix not in policies:
            raise make_unknown_name_error("policy", prefix, policies)
        candidates = [prefix] if prefix else list(policies)
        names = [name for name in candidates if key in policies[name].get_settings()]
        # If no policy has the setting, `resolve` reports it below.
        for name in names or candidates:
            settings_by_name[name][key] = settings[path]
    return {name: POLICIES.resolve(policies[name], settings_by_name[name]) for name in policies}


def _name_policies(choices: Iterable[Any] | Mapping[str, Any]) -> dict[str, Policy]:
    if isinstance(choices, Mapping):
        policies = {name: POLICIES.resolve(choice) for name, choice in choices.items()}
    else:
        policies = {}
        for policy in map(POLICIES.resolve, choices):
            name = POLICIES.get_name(policy)
            if name in policies:
                raise TagjaxError(
                    f"The policy {name!r} is listed twice. To compare its settings, pass a dict of "
                    "distinct names in Python."
                )
            policies[name] = policy
    if not policies:
        raise TagjaxError("policy must contain at least one policy.")
    return policies
