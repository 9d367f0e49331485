# A script that writes exports.map for Linux, and exports.def for Windows. They list those
# functions of the static LIBRARY that the HEADERS folder declares.
# Public and internal code share a namespace and even names, so the parameters' types have a say too.
cmake_minimum_required(VERSION 3.25)

# Appends to `names` what `pattern` captures in `content`, qualified by `scope`.
function(collect names pattern)
  string(REGEX MATCHALL "${pattern}" found "${content}")
  list(TRANSFORM found REPLACE "${pattern}" "${scope}::\\1")
  set(${names} ${${names}} ${found} PARENT_SCOPE)
endfunction()

file(GLOB headers ${HEADERS}/*.hpp)
foreach(header IN LISTS headers)
  file(READ ${header} content)
  string(REGEX REPLACE "//[^\n]*|;" "" content "${content}")
  string(REGEX MATCH "planish[a-z:]* {" scope "${content}")
  string(REPLACE " {" "" scope "${scope}")
  # A type that is named but not defined is internal.
  collect(types "\n[a-z ]+ ([A-Z][A-Za-z0-9]+) [:{]")
  collect(functions "\n[^ \n][^\n(]*[ &*]([a-z0-9_]+)\\(")
endforeach()
list(JOIN types "|" types)
list(JOIN functions "|" functions)

# Without nm, as with MSVC, only the C interface is exported.
foreach(form no-demangle demangle)
  if(NOT NM)
    break()
  endif()
  execute_process(COMMAND ${NM} --${form} --no-sort --extern-only --defined-only ${LIBRARY} OUTPUT_VARIABLE listing
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T [^\n]+" ${form} "${listing}")
  list(TRANSFORM ${form} REPLACE " T |\\[abi:[a-z0-9]+\\]|detail::" "")
endforeach()

foreach(symbol signature IN ZIP_LISTS no-demangle demangle)
  if(signature MATCHES "^((${types})::[^:(]+|${functions})(\\(.*)")
    string(REGEX REPLACE "(${types})(::[A-Za-z]+)?[ ,>)*&]" "" other_types "${CMAKE_MATCH_3}")
    if(NOT other_types MATCHES "planish::" AND NOT signature MATCHES "::Impl")
      list(APPEND symbols ${symbol})
    endif()
  endif()
endforeach()

file(READ ${HEADERS}/planish.h content)
string(REGEX MATCHALL "planish_[a-z_]+\\(" c_functions "${content}")
list(TRANSFORM c_functions REPLACE "\\(" "")
list(APPEND symbols ${c_functions})
# The type information and the virtual table of planish::Error.
if(NM)
  set(data _ZTIN7planish5ErrorE _ZTSN7planish5ErrorE _ZTVN7planish5ErrorE)
endif()

list(JOIN symbols ";\n    " functions)
file(WRITE exports.map "{\n  global:\n    ${functions};\n    _ZT[ISV]N7planish5ErrorE;\n  local: *;\n};\n")
list(TRANSFORM data APPEND " DATA")
list(APPEND symbols ${data})
list(JOIN symbols "\n" symbols)
file(WRITE exports.def "EXPORTS\n${symbols}\n")
