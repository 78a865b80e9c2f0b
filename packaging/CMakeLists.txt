install(FILES modulefile DESTINATION share/modulefiles/koine RENAME ${PROJECT_VERSION})
if(KOINE_FOREIGN_ABIS)
    install(FILES redirect.modulefile DESTINATION share/modulefiles/koine-redirect
        RENAME ${PROJECT_VERSION})
endif()
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/koine)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/koine)
install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION share/doc/koine)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples DESTINATION share/doc/koine
    PATTERN CMakeLists.txt EXCLUDE)
