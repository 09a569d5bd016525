program marked
  use gpuleak
  integer :: step
  do step = 1, 5
    call gpuleak_mark("time step  ")
  end do
end program
