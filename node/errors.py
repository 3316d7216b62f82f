"""What can go wrong for a peer."""

from fedledger.errors import FedledgerError


class ConfigError(FedledgerError):
    """An option, a setting or a folder that the user named cannot be used."""


class TaskError(FedledgerError):
    """The task's code raised, returned something unusable, or is not the federation's."""


class DivergedError(TaskError):
    """Local training gave weights that are not finite."""


class DataError(FedledgerError):
    """A data file is missing or does not fit the task."""


class NotFoundError(FedledgerError):
    """The federation has no such member, round or model."""


class ChainError(FedledgerError):
    """The chain refused a request or gave an answer that cannot be right."""


class UnreachableError(ChainError):
    """The RPC endpoint did not answer; asking again later may work."""


class RefusedError(ChainError):
    """The chain's node answered a request with an error."""


class RevertedError(ChainError):
    """A contract refused a transaction."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        """The name of the contract's custom error."""


class BudgetSpentError(FedledgerError):
    """One more update would take a member past its privacy budget."""
