"""A strict stand-in for vLLM 0.35's HTTP API. It was written from vLLM's source, and is not vLLM.

vLLM ignores a field that it does not know. This refuses one, so that a misspelling cannot pass.
"""

import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_SAMPLING = {
    "model": str,
    "max_tokens": int,
    "seed": int,
    "stop_token_ids": list,
    "return_token_ids": bool,
    "watermarking": bool,
    "top_k": int,
    **dict.fromkeys(("temperature", "top_p", "min_p", "repetition_penalty"), float),
    **dict.fromkeys(("presence_penalty", "frequency_penalty"), float),
}
_FIELDS = {
    "completions": {**_SAMPLING, "prompt": list, "logprobs": int},
    "chat/completions": {**_SAMPLING, "messages": list, "tools": list, "logprobs": bool},
    "load_lora_adapter": {"lora_name": str, "lora_path": str, "load_inplace": bool},
    "unload_lora_adapter": {"lora_name": str},
}


class Refusal(Exception):
    """A status and a message."""


class Vllm(ThreadingHTTPServer):
    """`sample(request, adapter's path or None)` gives ids and their log-probabilities.

    For a chat it gives the prompt's ids and the message too, before those.
    """

    request_queue_size = 128
    has_token_ids = True
    takes_adapters = True
    max_lora_rank = 16
    max_model_len = 2048

    def __init__(self, model, sample):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.model, self.sample = model, sample
        self.adapters, self.requests = {}, []
        self.failures = {}
        """For an endpoint, how many of its next requests get 503."""
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def asked(self, endpoint):
        return [request for where, request in self.requests if where == endpoint]

    def answer(self, path, request):
        endpoint = path.removeprefix("/v1/")
        with self._lock:
            self.requests.append((endpoint, request))
            if self.failures.get(endpoint):
                self.failures[endpoint] -= 1
                raise Refusal(503, "The engine is busy.")
            if endpoint == "models" and request is None:
                return self._models()
            if endpoint not in _FIELDS or ("lora" in endpoint and not self.takes_adapters):
                raise Refusal(404, "Not Found")
            for name, value in request.items():
                if type(value) is not _FIELDS[endpoint].get(name):
                    raise Refusal(400, f"{endpoint} takes no {name}={value!r}")
            return getattr(self, f"_{endpoint.replace('/', '_')}")(request)

    def _models(self):
        base = {"id": self.model, "root": self.model, "max_model_len": self.max_model_len}
        loaded = [{"id": k, "root": v, "parent": self.model} for k, v in self.adapters.items()]
        return {"object": "list", "data": [{**base, "parent": None}, *loaded]}

    def _sampled(self, request):
        if request["model"] != self.model and request["model"] not in self.adapters:
            raise Refusal(404, f"The model `{request['model']}` does not exist.")
        if not -(1 << 63) <= request.get("seed", 0) < 1 << 63:
            raise Refusal(400, "seed is out of range")
        return self.sample(request, self.adapters.get(request["model"]))

    def _ids(self, request, ids):
        return ids if request.get("return_token_ids") and self.has_token_ids else None

    def _completions(self, request):
        prompt, most = request["prompt"], request.get("max_tokens", 16)
        if len(prompt) + most > self.max_model_len:
            raise Refusal(400, f"This model's maximum context length is {self.max_model_len}.")
        ids, logprobs = self._sampled(request)
        assert len(ids) <= most
        choice = {
            "text": "",
            "finish_reason": "stop" if ids[-1] in request.get("stop_token_ids", ()) else "length",
            "logprobs": {"token_logprobs": logprobs} if "logprobs" in request else None,
            "token_ids": self._ids(request, ids),
            "prompt_token_ids": self._ids(request, prompt),
        }
        return {"object": "text_completion", "choices": [choice]}

    def _chat_completions(self, request):
        prompt, message, ids, logprobs = self._sampled(request)
        content = [{"token": "", "logprob": value} for value in logprobs]
        choice = {
            "message": {"role": "assistant", **message},
            "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
            "logprobs": {"content": content} if request.get("logprobs") else None,
            "token_ids": self._ids(request, ids),
        }
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(ids)}
        return {"choices": [choice], "usage": usage, "prompt_token_ids": self._ids(request, prompt)}

    def _load_lora_adapter(self, request):
        name, path = request["lora_name"], Path(request["lora_path"])
        if name in self.adapters and not request.get("load_inplace"):
            raise Refusal(400, f"The lora adapter '{name}' has already been loaded.")
        if not path.is_absolute() or not (path / "adapter_config.json").exists():
            raise Refusal(404, f"Loading lora {name} failed: No adapter found for {path}")
        rank = json.loads((path / "adapter_config.json").read_text())["r"]
        if rank > self.max_lora_rank:
            raise Refusal(500, f"LoRA rank {rank} is greater than max_lora_rank 16.")
        data = (path / "adapter_model.safetensors").read_bytes()
        (size,) = struct.unpack("<Q", data[:8])
        tensors = json.loads(data[8 : 8 + size]).values()
        ends = [tensor["data_offsets"][1] for tensor in tensors if "data_offsets" in tensor]
        assert len(data) == 8 + size + max(ends), "the weights are not whole"
        self.adapters[name] = str(path)
        return f"Success: LoRA adapter '{name}' added successfully."

    def _unload_lora_adapter(self, request):
        if not self.adapters.pop(name := request["lora_name"], None):
            raise Refusal(404, f"The lora adapter '{name}' cannot be found.")
        return f"Success: LoRA adapter '{name}' removed successfully."


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply(None)

    def do_POST(self):
        assert self.headers["Content-Type"] == "application/json"
        self._reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _reply(self, request):
        try:
            status, body = 200, self.server.answer(self.path, request)
        except Exception as error:
            status, message = error.args if isinstance(error, Refusal) else (400, repr(error))
            body = {"error": {"message": message, "code": status}}
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
