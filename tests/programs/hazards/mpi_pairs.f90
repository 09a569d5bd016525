! Neighbouring ranks keep each other's buffers mapped.
program mpi_pairs
  use iso_c_binding
  implicit none
  include "mpif.h"
  type, bind(c) :: ipc_handle
    integer(c_int64_t) :: words(8)
  end type
  interface
    integer(c_int) function start_driver(flags) bind(c, name="cuInit")
      import; integer(c_int), value :: flags
    end function
    integer(c_int) function retain(context, device) bind(c, name="cuDevicePrimaryCtxRetain")
      import; type(c_ptr) :: context; integer(c_int), value :: device
    end function
    integer(c_int) function enter(context) bind(c, name="cuCtxSetCurrent")
      import; type(c_ptr), value :: context
    end function
    integer(c_int) function take(buffer, bytes) bind(c, name="cuMemAlloc_v2")
      import; integer(c_int64_t) :: buffer; integer(c_size_t), value :: bytes
    end function
    integer(c_int) function release(buffer) bind(c, name="cuMemFree_v2")
      import; integer(c_int64_t), value :: buffer
    end function
    integer(c_int) function export(handle, buffer) bind(c, name="cuIpcGetMemHandle")
      import; type(ipc_handle) :: handle; integer(c_int64_t), value :: buffer
    end function
    integer(c_int) function map(buffer, handle, flags) bind(c, name="cuIpcOpenMemHandle_v2")
      import; integer(c_int64_t) :: buffer; type(ipc_handle), value :: handle
      integer(c_int), value :: flags
    end function
    integer(c_int) function usleep(microseconds) bind(c)
      import; integer(c_int), value :: microseconds
    end function
  end interface
  type(c_ptr) :: context
  integer :: rank, round, error

  call check(start_driver(0))
  call check(retain(context, 0))
  call check(enter(context))
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do round = 1, 24
    call check(usleep(20000))
    call exchange(ieor(rank, 1))
  end do
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)

contains
  subroutine check(result)
    integer(c_int) :: result
    if (result /= 0) error stop 90
  end subroutine

  subroutine exchange(peer)
    integer :: peer
    integer(c_int64_t) :: buffer, mapping
    type(ipc_handle) :: handle
    call check(take(buffer, 8388608_c_size_t))
    call check(export(handle, buffer))
    call swap(handle, peer)
    call check(map(mapping, handle, 1))
    call swap(handle, peer)
    call check(release(buffer)) ! free
  end subroutine

  subroutine swap(handle, peer)
    type(ipc_handle) :: handle
    integer :: peer
    call MPI_Sendrecv_replace(handle%words, 8, MPI_INTEGER8, peer, 0, peer, 0, MPI_COMM_WORLD, &
                              MPI_STATUS_IGNORE, error)
  end subroutine
end program
