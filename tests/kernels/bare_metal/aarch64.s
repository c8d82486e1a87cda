// Entry point for qemu-user: run the plans, then write their results to standard output.
        .global _start
_start: bl      run_plans
        mov     x20, x0                 // bytes left
        ldr     x19, =work
write:  mov     x0, #1
        mov     x1, x19
        mov     x2, x20
        mov     x8, #64                 // write
        svc     #0
        add     x19, x19, x0
        subs    x20, x20, x0
        b.gt    write
        mov     x0, #0
        mov     x8, #93                 // exit
        svc     #0
