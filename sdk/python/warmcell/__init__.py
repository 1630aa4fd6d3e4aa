"""Fresh, single-use, strongly isolated sandboxes.

with Sandbox.create() as sb:
    sb.files.write({"a.py": "print(6 * 7)"})
    print(sb.run("python3 a.py").stdout)
"""

from .aio import AsyncFiles, AsyncProcess, AsyncSandbox
from .commands import Process
from .errors import (
    AlreadyExistsError,
    DeniedError,
    Error,
    FileError,
    InvalidError,
    LimitError,
    NoManagerError,
    NotFoundError,
    SandboxGoneError,
    StdinClosedError,
    TimedOutError,
    UnreachableError,
)
from .files import Files
from .results import Denial, Entry, Found, Match, Output, Result
from .sandbox import Sandbox

__version__ = "0.1.0"
__all__ = [
    "AlreadyExistsError",
    "AsyncFiles",
    "AsyncProcess",
    "AsyncSandbox",
    "Denial",
    "DeniedError",
    "Entry",
    "Error",
    "FileError",
    "Files",
    "Found",
    "InvalidError",
    "LimitError",
    "Match",
    "NoManagerError",
    "NotFoundError",
    "Output",
    "Process",
    "Result",
    "Sandbox",
    "SandboxGoneError",
    "StdinClosedError",
    "TimedOutError",
    "UnreachableError",
]
