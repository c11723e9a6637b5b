"""The language model that remit.toml names."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from remit.protocol import ConfigError
from remit.wallet.config import Config, ModelSection

if TYPE_CHECKING:
    from remit.chat import Model


@asynccontextmanager
async def open_model(
    config: Config, name: str | None = None, base_url: str | None = None
) -> AsyncIterator["Model"]:
    """Open the model that remit.toml's `[model]` describes. `name` and `base_url` override it."""
    from remit import chat

    if not (name := name or (config.model and config.model.name) or None):
        raise ConfigError("no model is set; pass --model, or add a [model] table to remit.toml")
    section = config.model or ModelSection(name=name)
    provider, base_url = section.provider, base_url or section.base_url
    is_unstated = "provider" not in section.model_fields_set and not (
        base_url or os.environ.get("OPENAI_BASE_URL")
    )
    if is_unstated and name.startswith("claude-"):
        provider = "anthropic"
    api_key = os.environ.get(section.api_key_env) if section.api_key_env else None
    if section.api_key_env and not api_key:
        raise ConfigError("the variable that `api_key_env` names in remit.toml's [model] is not set")
    kinds: dict[str, type[chat.OpenAIModel | chat.AnthropicModel]] = {
        "openai": chat.OpenAIModel,
        "openai-responses": chat.OpenAIResponsesModel,
        "anthropic": chat.AnthropicModel,
    }
    model = kinds[provider](name, base_url=base_url, api_key=api_key, options=section.options)
    try:
        yield model
    finally:
        await model.close()
