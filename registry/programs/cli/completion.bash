# Completion for podreg in bash. To use it now: source <(podreg completion bash)
# shellcheck shell=bash

_podreg() {
  local line=${COMP_LINE:0:COMP_POINT} words answer
  # COMP_WORDS is split at = and : too, which would cut options and addresses.
  read -ra words <<<"$line"
  [[ $line != *[[:blank:]] ]] || words+=("")
  mapfile -t answer < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]-} in
    words)
      answer=("${answer[@]:1}")
      COMPREPLY=("${answer[@]%%:*}")
      ;;
    files) compopt -o default ;;
    commands)
      compopt -o filenames
      mapfile -t COMPREPLY < <(compgen -c -- "$2")
      ;;
  esac
}

complete -F _podreg podreg
