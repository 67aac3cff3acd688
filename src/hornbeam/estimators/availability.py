"""Give each estimator only the methods that suit its task and its family."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from hornbeam.learners.tasks import Task

Method = TypeVar("Method", bound=Callable[..., Any])


def only_for(*tasks: type[Task]) -> Callable[[Method], Method]:
    """Mark a method, or a property's function, that estimators of other tasks must not have."""

    def mark(method: Method) -> Method:
        method.tasks = tasks  # type: ignore[attr-defined]
        return method

    return mark


def hide_unsuited(estimator_class: type, task: type[Task], lacked: Collection[str]) -> None:
    """This is settled once for each class, so that the methods which remain cost nothing more."""
    members = {
        name: item for base in estimator_class.__mro__[::-1] for name, item in vars(base).items()
    }
    for name, member in members.items():
        tasks = getattr(getattr(member, "fget", member), "tasks", Task)
        if name in lacked or not issubclass(task, tasks):
            setattr(estimator_class, name, _Absent(name))


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
