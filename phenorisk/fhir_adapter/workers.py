"""Reading blocks on every core. Decoding JSON holds the interpreter lock, so that takes processes."""

import multiprocessing
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

from phenorisk.fhir_adapter.documents import Documents, Outcome
from phenorisk.fhir_adapter.files import Block
from phenorisk.fhir_adapter.reader import Reader, Reading
from phenorisk.fhir_adapter.systems import Systems
from phenorisk.parallel import THREADS, in_parallel

# Below this, starting the processes takes longer than they save.
PARALLEL_FROM_BYTES = 2**27
_STRICT_COST = 30
TASK_BYTES = 2**23

Result = tuple[Reading, list[tuple[str, Outcome]]]


@dataclass(frozen=True)
class Job:
    code_systems: dict[str, str]
    base: str | None
    strict: bool

    def documents(self) -> Documents:
        reader = Reader(Systems(self.code_systems))
        if not self.strict:
            return Documents(reader, self.base)
        from phenorisk.fhir_adapter.strict import validate

        return Documents(reader, self.base, validate)


def read_blocks(blocks: Iterable[Block], job: Job, size: int) -> Generator[Result, None, None]:
    """In order."""
    # Some schedulers run tasks in daemon processes, which may have no children.
    alone = THREADS == 1 or multiprocessing.current_process().daemon
    if alone or size * (_STRICT_COST if job.strict else 1) < PARALLEL_FROM_BYTES:
        documents = job.documents()
        yield from (_read(documents, task) for task in _tasks(blocks))
        return
    # Unlike multiprocessing, loky neither forks a process that has threads nor runs the user's script again.
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(THREADS, initializer=_start, initargs=(job,)) as pool:
        futures = (pool.submit(_read_in_worker, task) for task in _tasks(blocks))
        yield from in_parallel(lambda future: future.result(), futures)


def _tasks(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    task: list[Block] = []
    size = 0
    for block in blocks:
        task.append(block)
        if (size := size + len(block.content)) >= TASK_BYTES:
            yield task
            task, size = [], 0
    yield task


def _read(documents: Documents, task: list[Block]) -> Result:
    outcomes = [
        (
            block.file,
            (documents.read_lines if block.is_lines else documents.read_document)(bytes(block.content)),
        )
        for block in task
    ]
    return documents.reader.take(), outcomes


_of_this_worker: list[Documents] = []


def _start(job: Job) -> None:
    _of_this_worker.append(job.documents())


def _read_in_worker(task: list[Block]) -> Result:
    return _read(_of_this_worker[0], task)
