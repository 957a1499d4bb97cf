"""The service's logs: a JSON object a line, on standard error."""

import logging

import structlog

# At INFO these tell of every message, request or connection.
_CHATTY = ("aiobotocore", "alembic", "botocore", "celery", "httpx", "kombu")


def configure_logging() -> None:
    """Covers structlog and standard `logging`, whose `extra` becomes fields."""
    fields: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.CallsiteParameterAdder([structlog.processors.CallsiteParameter.PROCESS]),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*fields, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    # Tracebacks are plain text: structlog's own would show local variables, and so secrets.
    as_json: list[structlog.typing.Processor] = [
        formatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(foreign_pre_chain=[structlog.stdlib.ExtraAdder(), *fields], processors=as_json)
    )
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)
