foreach(directory core reference schedule gpu_plan cuda cpu model check data io tune train cli)
  add_subdirectory(${directory})
endforeach()
