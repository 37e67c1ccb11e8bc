"""How the test server spells a reply on each wire. Every method yields server-sent events as bytes."""

import json
import os

from support.history_rules import Binding, encrypted, thought_signature


def sse(data, named=False):
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class Writer:
    """Keeps one block open at a time: `text`, `thinking` or `call`."""

    def __init__(self, body, dialect=None, unfinished=None):
        self.body, self.dialect = body, dialect
        self.unfinished = set() if unfinished is None else unfinished
        self.kind, self.content, self.index, self.calls = None, "", -1, 0

    def add(self, kind, text):
        if kind != self.kind:
            yield from self.open(kind)
        self.content += text
        yield from self.delta(text)

    def open(self, kind, id="", name=""):
        yield from self.close()
        self.kind, self.content, self.id, self.name = kind, "", id, name
        self.index += 1
        self.calls += kind == "call"
        yield from self.opening()

    def close(self):
        if self.kind:
            yield from self.closing()
        self.kind = None

    def start(self):
        return ()

    def opening(self):
        return ()

    def closing(self):
        return ()


class ChatWriter(Writer):
    def start(self):
        yield self.chunk({"role": "assistant", "content": ""})

    def opening(self):
        if self.kind == "call" and self.dialect != "gemini":
            function = {"name": self.name, "arguments": ""}
            yield self.call_chunk(index=self.calls - 1, id=self.id, type="function", function=function)

    def delta(self, text):
        if self.kind != "call":
            yield self.chunk({"content" if self.kind == "text" else "reasoning_content": text})
        elif self.dialect != "gemini":
            yield self.call_chunk(index=self.calls - 1, function={"arguments": text})

    def closing(self):
        if self.kind == "call" and self.dialect == "gemini":
            yield self.call_chunk(id=self.id, type="function", function={"name": self.name, "arguments": self.content})
            if self.calls == 1:
                yield self.call_chunk(extra_content={"google": {"thought_signature": thought_signature(self.name)}})

    def finish(self, how, tokens):
        done = "tool_calls" if self.calls and self.dialect != "gemini" else "stop"
        yield self.chunk({}, {"done": done, "refusal": "content_filter"}.get(how, how))
        if self.body.get("stream_options", {}).get("include_usage"):
            details = {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write}
            usage = {"prompt_tokens": tokens.input, "completion_tokens": tokens.output}
            yield sse({"choices": [], "usage": {**usage, "prompt_tokens_details": details}})
        yield b"data: [DONE]\n\n"

    def error(self, message, type):
        yield sse({"error": {"message": message, "type": type}})

    def chunk(self, delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return sse({"object": "chat.completion.chunk", "model": self.body["model"], "choices": [choice]})

    def call_chunk(self, **call):
        return self.chunk({"tool_calls": [call]})


class MessagesWriter(Writer):
    binding = None

    def start(self):
        message = {"role": "assistant", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
        yield self.event("message_start", message=message | {"model": self.body["model"]})
        yield self.event("ping")

    def opening(self):
        block = {
            "text": {"type": "text", "text": ""},
            "thinking": {"type": "thinking", "thinking": "", "signature": ""},
            "call": {"type": "tool_use", "id": self.id, "name": self.name, "input": {}},
        }[self.kind]
        yield self.event("content_block_start", index=self.index, content_block=block)

    def delta(self, text):
        delta = {
            "text": {"type": "text_delta", "text": text},
            "thinking": {"type": "thinking_delta", "thinking": text},
            "call": {"type": "input_json_delta", "partial_json": text},
        }[self.kind]
        yield self.event("content_block_delta", index=self.index, delta=delta)

    def closing(self):
        if self.kind == "thinking" and self.dialect != "deepseek":
            self.binding = self.binding or Binding.at_end_of(self.body)
            signature = self.binding.sign(self.content)
            for half in [signature] if self.dialect == "anthropic" else halves(signature):  # it never splits one
                delta = {"type": "signature_delta", "signature": half}
                yield self.event("content_block_delta", index=self.index, delta=delta)
        yield self.event("content_block_stop", index=self.index)

    def finish(self, how, tokens):
        reasons = {"done": "tool_use" if self.calls else "end_turn", "length": "max_tokens", "pause": "pause_turn"}
        usage = {
            "input_tokens": tokens.input - tokens.cache_read - tokens.cache_write,
            "output_tokens": tokens.output,
            "cache_read_input_tokens": tokens.cache_read,
            "cache_creation_input_tokens": tokens.cache_write,
        }
        yield self.event("message_delta", delta={"stop_reason": reasons.get(how, how)}, usage=usage)
        yield self.event("message_stop")

    def error(self, message, type):
        yield self.event("error", error={"type": type, "message": message})

    def event(self, type, **fields):
        return sse({"type": type, **fields}, named=True)


class ResponsesWriter(Writer):
    after = ""
    """The end of an item's id, which names the reasoning item that it needs."""

    def start(self):
        yield self.event("created", response={"status": "in_progress", "model": self.body["model"], "output": []})

    def opening(self):
        self.item_id = {"text": "msg", "thinking": "rs", "call": "fc"}[self.kind] + f"_{os.urandom(6).hex()}"
        if self.kind == "thinking":
            self.after = f"_after_{self.item_id}"
        else:
            self.item_id += self.after
        self.unfinished.add(self.item_id)
        yield self.event("output_item.added", output_index=self.index, item=self.item("in_progress"))

    def delta(self, text):
        name = {"text": "output_text", "thinking": "reasoning_summary_text", "call": "function_call_arguments"}
        place = {"item_id": self.item_id, "output_index": self.index, "summary_index": 0, "content_index": 0}
        yield self.event(f"{name[self.kind]}.delta", **place, delta=text)

    def closing(self):
        self.unfinished.discard(self.item_id)
        whole = self.kind != "call" or self.content.rstrip().endswith("}") or not self.content
        item = self.item("completed" if whole else "incomplete")
        yield self.event("output_item.done", output_index=self.index, item=item)

    def item(self, status):
        if self.kind == "thinking":
            secret = encrypted(self.item_id) if status == "completed" else "enc.partial"
            summary = [{"type": "summary_text", "text": self.content}] if self.content else []
            return {"type": "reasoning", "id": self.item_id, "summary": summary, "encrypted_content": secret}
        if self.kind == "call":
            call = {"call_id": self.id, "name": self.name, "arguments": self.content}
            return {"type": "function_call", "id": self.item_id, "status": status, **call}
        content = [{"type": "output_text", "text": self.content, "annotations": []}] if self.content else []
        return {"type": "message", "id": self.item_id, "role": "assistant", "status": status, "content": content}

    def finish(self, how, tokens):
        details = {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write}
        usage = {"input_tokens": tokens.input, "output_tokens": tokens.output, "input_tokens_details": details}
        if how == "done":
            yield self.event("completed", response={"status": "completed", "output": [], "usage": usage})
        else:
            reason = {"length": "max_output_tokens", "refusal": "content_filter", "pause": "max_messages"}.get(how, how)
            response = {"status": "incomplete", "incomplete_details": {"reason": reason}, "usage": usage}
            yield self.event("incomplete", response=response | {"output": []})

    def error(self, message, type):
        yield self.event("failed", response={"status": "failed", "error": {"code": type, "message": message}})

    def event(self, type, **fields):
        return sse({"type": f"response.{type}", **fields}, named=True)


WRITERS = {"chat": ChatWriter, "messages": MessagesWriter, "responses": ResponsesWriter}
