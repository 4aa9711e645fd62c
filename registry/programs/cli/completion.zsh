#compdef podreg
# Completion for podreg in zsh. To use it now, after compinit: source <(podreg completion zsh)

_podreg() {
  local program=${(Q)words[1]}
  local -a answer
  answer=(${(f)"$(${program/#\~/$HOME} __complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  compset -P 1 '--[^=]##='
  case $answer[1] in
    words)
      shift answer
      _describe podreg answer
      ;;
    files) _files ;;
    commands) _command_names -e ;;
  esac
}

if [[ $funcstack[1] == _podreg ]]; then
  _podreg "$@" # Loaded from fpath, for a completion that is under way.
else
  compdef _podreg podreg
fi
