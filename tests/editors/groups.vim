" Opens each file in the argument list, and writes its syntax group for every character to groups.json.
let s:found = []
for s:path in argv()
  execute 'edit' s:path
  let s:groups = []
  for s:line in range(1, line('$'))
    for s:index in range(strchars(getline(s:line)) + 1)
      call add(s:groups, synIDattr(synID(s:line, byteidxcomp(getline(s:line), s:index) + 1, 1), 'name'))
    endfor
  endfor
  call add(s:found, s:groups)
endfor
call writefile([json_encode(s:found)], 'groups.json')
qall!
