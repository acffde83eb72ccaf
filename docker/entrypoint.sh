#!/bin/sh
# With no arguments, or only flags, serves /env/env.py, or the workbench if there is no /env.
# Anything else is a capd command.
case ${1:--} in
  --version) exec capd "$@" ;;
  -*) ;;
  *) exec capd "$@" ;;
esac

if [ -e /env ]; then
  file=/env/env.py
elif [ "$CAPD_IMAGE_TARGET" = full ]; then
  file=/capd/workbench/env.py
else
  file=/capd/workbench/part.py
fi
cat <<TEXT
To connect, publish this container's port (-p 127.0.0.1:7433:7433), set CAPD_TOKEN, and run:
  capd eval 127.0.0.1:7433 --agent reference
TEXT
exec capd serve "$file" --listen 0.0.0.0:7433 "$@"
